# The tests' own override. Under emulation a health check takes seconds of CPU, and a start takes
# minutes. So the checks run less often and may take longer. Nothing else is changed.
x-patient: &patient
  healthcheck: {interval: 120s, timeout: 120s, start_period: 900s, start_interval: 60s}

services:
  ingress: *patient
  agent: *patient
  delivery: *patient
  watchdog: *patient
  redis:
    healthcheck: {interval: 120s, timeout: 60s, start_interval: 2s}
