#!/bin/bash
# What a site does with the package, under systemd. tests/boot runs this as root in a throw-away machine.
set -euo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 30 -u rankwised' ERR
[ "$(systemd-detect-virt)" = qemu ]

url=http://127.0.0.1:7447
ask() { curl -fsS --cacert /etc/rankwise/ca.pem "$@"; }
ready() { ask --retry 60 --retry-all-errors --retry-delay 1 -o /dev/null "$url/readyz" 2>/dev/null; }
admin() { rankwise --timeout 60 --token-file /var/lib/rankwise/admin-token "$@"; }
process() { systemctl show -P MainPID rankwised; }
user_places() {
    [ "$(runuser -l ada -c 'rankwise --timeout 60 place --machine m --traffic mine' | wc -l)" = 3 ]
}
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=rankwise \
        -keyout /etc/rankwise/key.pem -out /etc/rankwise/ca.pem \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost 2>/dev/null
    chown rankwise /etc/rankwise/key.pem
}

echo '== As installed'
dpkg -i /root/rankwise.deb >/dev/null
[ "$(systemctl is-active rankwised)" = inactive ]
systemctl enable --now rankwised
ready
echo '{"network": {"torus": {"dims": [4, 4], "hop_cost": 5}}}' | admin machine put m -
admin backup /root/site.backup

echo '== On Postgres, with TLS, a job token and a memory limit'
runuser -l postgres -c 'createuser rankwise && createdb -O rankwise rankwise'
certify
cat >/etc/rankwise/rankwised.toml <<EOF
database_url = "postgres://rankwise@/rankwise"
admin_token_file = "/var/lib/rankwise/admin-token"
listen = "0.0.0.0:7447"
tls_cert = "/etc/rankwise/ca.pem"
tls_key = "/etc/rankwise/key.pem"
EOF
url=https://localhost:7447
printf '%s = "%s"\n' server $url ca_file ca.pem token_file job-token >/etc/rankwise/client.toml
systemctl set-property rankwised MemoryMax=600M
systemctl restart rankwised
ready
admin restore /root/site.backup
admin token create jobs --role user --shared --output /etc/rankwise/job-token
useradd -m ada
printf '0,1,5\n1,2,5\n' | runuser -l ada -c 'rankwise --timeout 60 traffic put mine - --traffic-format csv'
user_places
metrics=$(ask -H "Authorization: Bearer $(cat /var/lib/rankwise/admin-token)" $url/metrics)
grep -x "rankwise_memory_limit_bytes $((300 << 20))" <<<"$metrics"

echo '== A new certificate, with no restart'
before=$(process)
certify
systemctl reload rankwised
ready
[ "$(process)" = "$before" ]

echo '== Killed while Postgres is down'
systemctl stop 'postgresql@*'
user_places
systemctl kill -s KILL rankwised
until [ "$(systemctl show -P NRestarts rankwised)" -ge 2 ]; do sleep 1; done
systemctl restart postgresql
ready
user_places

echo '== Upgraded'
before=$(process)
dpkg -i /root/rankwise.deb >/dev/null
ready
[ "$(process)" != "$before" ]
user_places

echo '== Stopped and purged'
systemctl stop rankwised
[ "$(systemctl show -P Result rankwised)" = success ]
systemctl start rankwised
dpkg --purge rankwise >/dev/null
[ "$(pgrep -c rankwised)" = 0 ]
[ -s /var/lib/rankwise/store.db ]
echo 'all holds'
