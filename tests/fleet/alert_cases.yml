rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="gputop",instance="well"}', values: 1x20 }
      - { series: 'gputop_up{instance="well"}', values: 1x20 }
      - { series: 'gputop_gpu_up{instance="well",gpu="0"}', values: 1x20 }
      - { series: 'gputop_finding{instance="well",severity="info"}', values: 1x20 }
      - { series: 'up{job="gputop",instance="off"}', values: 0x20 }
      - { series: 'gputop_up{instance="blind"}', values: 0x20 }
      - { series: 'gputop_gpu_up{instance="hung",gpu="0"}', values: 0x20 }
      - { series: 'gputop_finding{instance="broken",severity="critical"}', values: 1x20 }
      - { series: 'gputop_finding{instance="hogged",severity="warning"}', values: 1x20 }
      - { series: 'gputop_job_verdict{instance="well",id="compute-bound"}', values: 1x20 }
      - { series: 'gputop_job_verdict{instance="spins",id="stuck"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="GputopExporterDown",instance="off"}', value: 1 }
          - { labels: '{alertname="GputopSeesNoGpus",instance="blind"}', value: 1 }
          - { labels: '{alertname="GpuDown",instance="hung"}', value: 1 }
          - { labels: '{alertname="GpuCriticalFinding",instance="broken"}', value: 1 }
          - { labels: '{alertname="GpuWarningFinding",instance="hogged"}', value: 1 }
          - { labels: '{alertname="GpuJobStuck",instance="spins"}', value: 1 }
