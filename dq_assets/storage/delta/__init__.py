"""Every Delta read and write. The only importer of delta-rs."""
