"""What ingress serves to operators and programs: the API and the console."""
