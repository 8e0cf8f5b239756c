groups:
  - name: gputop
    rules:
      - alert: GputopExporterDown
        expr: up{job="gputop"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }

      - alert: GputopSeesNoGpus
        expr: gputop_up == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} shows no GPU. Run `gputop doctor` there." }

      - alert: GpuDown
        expr: gputop_gpu_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is lost or does not answer." }

      # Findings bring their own severity. Those that the two alerts above cover are left out.
      - alert: GpuCriticalFinding
        expr: gputop_finding{severity="critical", id!~"driver-.*|no-gpus|gpu-lost|gpu-unresponsive"}
        for: 2m
        annotations: { summary: "{{ $labels.instance }} has {{ $labels.id }}. Run `gputop doctor` there." }

      - alert: GpuWarningFinding
        expr: gputop_finding{severity="warning"}
        for: 15m
        annotations: { summary: "{{ $labels.instance }} has {{ $labels.id }}. Run `gputop doctor` there." }
