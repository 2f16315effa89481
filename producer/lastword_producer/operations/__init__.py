"""What an operator is told. A report is the JSON of both a command and a route."""
