apiVersion: 1
providers:
- name: probewise
  type: file
  options:
    path: /etc/grafana/provisioning/dashboards
