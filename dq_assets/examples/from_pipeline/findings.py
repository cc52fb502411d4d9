"""What does not carry over from a pipeline."""

from dataclasses import dataclass, field

from dq_assets.errors import Location


@dataclass(frozen=True, order=True)
class Finding:
    """Something in a pipeline that does not carry over. Code goes by its path in the project."""

    file: str
    line: int
    problem: str
    fix: str | None

    def __str__(self) -> str:
        return f"{Location(self.file, self.line)}: {self.problem} {self.fix or ''}".rstrip()


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know, and need not mend."""

    def add(self, location: Location, problem: str, fix: str | None = None) -> None:
        if (finding := Finding(location.path, location.line, problem, fix)) not in self.findings:
            self.findings.append(finding)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
