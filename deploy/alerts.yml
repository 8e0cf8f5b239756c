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

      # Findings bring their own severity. Those that other alerts here cover are left out.
      - alert: GpuCriticalFinding
        expr: gputop_finding{severity="critical", id!~"driver-.*|no-gpus|gpu-lost|gpu-unresponsive"}
        for: 2m
        annotations: { summary: "{{ $labels.instance }} has {{ $labels.id }}. Run `gputop doctor` there." }

      - alert: GpuWarningFinding
        expr: gputop_finding{severity="warning", id!="stuck-job"}
        for: 15m
        annotations: { summary: "{{ $labels.instance }} has {{ $labels.id }}. Run `gputop doctor` there." }

      - alert: GpuJobStuck
        expr: gputop_job_verdict{id="stuck"}
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A job on {{ $labels.instance }} spins and does no work. Run `gputop why {{ $labels.pid }}` there." }

      - alert: GpuJobSlow
        expr: gputop_finding{id="slow-job"}
        for: 30m
        annotations: { summary: "A job on {{ $labels.instance }} keeps its GPU waiting. Run `gputop why {{ $labels.pid }}` there." }
