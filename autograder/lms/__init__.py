"""One adapter for each learning management system (LMS). No other code branches on an LMS."""
