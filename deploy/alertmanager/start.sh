#!/bin/sh
# Starts Alertmanager with the receivers that the ALERT_ variables name, since its own
# configuration cannot read variables. The arguments are its command.
set -eu

quoted() { printf "'%s'" "$(printf %s "$1" | sed "s/'/''/g")"; }

receivers() {
    if [ -n "${ALERT_WEBHOOK_URL:-}" ]; then
        echo "  webhook_configs:"
        printf '  - url: %s\n' "$(quoted "$ALERT_WEBHOOK_URL")"
    fi
    if [ -n "${ALERT_SLACK_URL:-}" ]; then
        echo "  slack_configs:"
        printf '  - api_url: %s\n' "$(quoted "$ALERT_SLACK_URL")"
        echo "    send_resolved: true"
        echo "    text: '{{ range .Alerts }}{{ .Annotations.summary }} {{ end }}'"
    fi
    if [ -n "${ALERT_EMAIL_TO:-}" ]; then
        : "${ALERT_SMTP_SERVER:?ALERT_EMAIL_TO needs it, as HOST:PORT}"
        echo "  email_configs:"
        echo "  - send_resolved: true"
        printf '    %s: %s\n' \
            to "$(quoted "$ALERT_EMAIL_TO")" \
            from "$(quoted "${ALERT_EMAIL_FROM:-${ALERT_EMAIL_TO%%,*}}")" \
            smarthost "$(quoted "$ALERT_SMTP_SERVER")" \
            auth_username "$(quoted "${ALERT_SMTP_USER:-}")" \
            auth_password "$(quoted "${ALERT_SMTP_PASSWORD:-}")" \
            require_tls "${ALERT_SMTP_TLS:-true}"
    fi
}

config=$(mktemp)  # which only its owner can read
{
    echo "route: {receiver: people, group_by: [alertname, problem], group_wait: 1s}"
    echo "receivers:"
    echo "- name: people"
    receivers
} >"$config"
if [ -z "$(receivers)" ]; then
    echo "No alert reaches anyone. Set ALERT_WEBHOOK_URL, ALERT_SLACK_URL or ALERT_EMAIL_TO." >&2
fi
exec "$@" --config.file="$config" --cluster.listen-address=
