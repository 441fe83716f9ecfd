"""The notebook header and footer, and the cases, probes and hints of several labs."""
