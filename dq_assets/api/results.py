"""The types of what a project's methods return, for annotations. Each is defined beside its operation."""

from dq_assets.api.demo import DemoResult, DemoStep
from dq_assets.api.servers import ServerResult
from dq_assets.audit.reconcile import Difference
from dq_assets.audit.trace import Step
from dq_assets.examples.from_data import NewTable
from dq_assets.examples.from_pipeline.findings import Finding
from dq_assets.examples.new_project import InitResult
from dq_assets.governance.constraints.apply import Preflight
from dq_assets.governance.constraints.enforcement import Enforcement
from dq_assets.jobs.results import JobList, JobPlan, JobResult, TaskPlan, TaskRun
from dq_assets.maintenance.recovery.steps import Recovery
from dq_assets.maintenance.upkeep import Upkeep
from dq_assets.monitoring.backtest import Day
from dq_assets.operations.alerts import (
    ActiveAlert,
    AlertList,
    DeliveryResult,
    Destination,
    DropAlertsResult,
    SendResult,
)
from dq_assets.operations.audit import AuditResult, TableAudit, TracedRow, TraceResult
from dq_assets.operations.constraints import ConstraintList, ConstraintsResult, DropConstraintResult
from dq_assets.operations.contracts import ContractExport, ContractImport, ImportedRule
from dq_assets.operations.corrections import CorrectionResult
from dq_assets.operations.gates import GateState, OverrideResult
from dq_assets.operations.incidents import Incident, IncidentList
from dq_assets.operations.maintenance import ForgetResult, MaintenanceResult, RecoveryResult
from dq_assets.operations.monitors import MonitorBacktest, MonitorResult, ReportResult, TableHealth
from dq_assets.operations.moves import DropResult, RenameResult
from dq_assets.operations.quarantine import (
    DiscardResult,
    ExpiryResult,
    ExportResult,
    HeldRows,
    QuarantineSummary,
    ReopenResult,
    RepairResult,
    StatusChange,
    TableExpiry,
    TableSummary,
)
from dq_assets.operations.recall import RecallResult, TableRecall
from dq_assets.operations.results import Result
from dq_assets.operations.rules import RuleBacktest, RuleChange, RuleEntry, RuleHistory, RuleList
from dq_assets.operations.runs import CheckOutcome, FlowRun, ReplayResult, RuleCounts, RunResult, TableRun
from dq_assets.operations.status import StatusResult, TableStatus
from dq_assets.operations.suggestions import SuggestedColumn, SuggestedRule, Suggestions, SuggestResult
from dq_assets.operations.validation import ValidationResult
from dq_assets.pipeline.moves.departed import Departed

__all__ = [
    "ActiveAlert",
    "AlertList",
    "AuditResult",
    "CheckOutcome",
    "ConstraintList",
    "ConstraintsResult",
    "ContractExport",
    "ContractImport",
    "CorrectionResult",
    "Day",
    "DeliveryResult",
    "DemoResult",
    "DemoStep",
    "Departed",
    "Destination",
    "Difference",
    "DiscardResult",
    "DropAlertsResult",
    "DropConstraintResult",
    "DropResult",
    "Enforcement",
    "ExpiryResult",
    "ExportResult",
    "Finding",
    "FlowRun",
    "ForgetResult",
    "GateState",
    "HeldRows",
    "ImportedRule",
    "Incident",
    "IncidentList",
    "InitResult",
    "JobList",
    "JobPlan",
    "JobResult",
    "MaintenanceResult",
    "MonitorBacktest",
    "MonitorResult",
    "NewTable",
    "OverrideResult",
    "Preflight",
    "QuarantineSummary",
    "RecallResult",
    "Recovery",
    "RecoveryResult",
    "RenameResult",
    "ReopenResult",
    "RepairResult",
    "ReplayResult",
    "ReportResult",
    "Result",
    "RuleBacktest",
    "RuleChange",
    "RuleCounts",
    "RuleEntry",
    "RuleHistory",
    "RuleList",
    "RunResult",
    "SendResult",
    "ServerResult",
    "StatusChange",
    "StatusResult",
    "Step",
    "SuggestResult",
    "SuggestedColumn",
    "SuggestedRule",
    "Suggestions",
    "TableAudit",
    "TableExpiry",
    "TableHealth",
    "TableRecall",
    "TableRun",
    "TableStatus",
    "TableSummary",
    "TaskPlan",
    "TaskRun",
    "TraceResult",
    "TracedRow",
    "Upkeep",
    "ValidationResult",
]
