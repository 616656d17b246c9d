//! Reads a Postgres URL as libpq does. The driver takes one host, and skips or weakens some
//! settings without a word, so each setting is passed on, translated or refused here.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rankwise_api::quoted;

/// The settings that the driver follows.
const PASSED_ON: [&str; 10] = [
    "application_name",
    "dbname",
    "hostaddr",
    "options",
    "password",
    "sslcert",
    "sslkey",
    "sslrootcert",
    "statement-cache-capacity",
    "user",
];
/// The driver's other names for some of libpq's.
const ALIASES: [(&str, &str); 5] = [
    ("ssl-ca", "sslrootcert"),
    ("ssl-cert", "sslcert"),
    ("ssl-key", "sslkey"),
    ("ssl-mode", "sslmode"),
    ("ssl-root-cert", "sslrootcert"),
];
/// Settings with the values that allow what the daemon does in any case.
const SATISFIED: [(&str, &[&str]); 9] = [
    ("channel_binding", &["disable", "prefer"]),
    ("client_encoding", &["utf8", "utf-8", "auto"]),
    ("gssencmode", &["disable", "prefer"]),
    ("load_balance_hosts", &["disable"]),
    ("ssl_min_protocol_version", &["tlsv1", "tlsv1.1", "tlsv1.2"]),
    ("sslcompression", &["0"]),
    ("sslnegotiation", &["postgres"]),
    ("sslsni", &["1"]),
    ("target_session_attrs", &["any", "primary", "read-write"]),
];
/// libpq's variables for the settings that are checked here.
const VARIABLES: [(&str, &str); 14] = [
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
];

type Settings = BTreeMap<String, String>;

pub(super) struct Servers {
    /// For the driver, one for each host.
    pub(super) urls: Vec<String>,
    pub(super) connect_timeout: Option<Duration>,
}

/// `variable` reads the environment. An error never repeats a password.
pub(super) fn read(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Servers> {
    let mut settings = split(url)?;
    for (name, key) in VARIABLES {
        if let Some(value) = variable(name).filter(|value| !value.is_empty()) {
            settings.entry(key.into()).or_insert(value);
        }
    }
    let mode = tls_mode(&mut settings, variable("HOME"))?;
    let connect_timeout = match settings.remove("connect_timeout") {
        None => None,
        Some(text) => {
            let seconds: i32 = text.parse().context("connect_timeout must be whole seconds")?;
            (seconds > 0).then(|| Duration::from_secs(seconds as u64))
        }
    };
    let hosts = hosts(&mut settings)?;
    let mut query = format!("sslmode={mode}");
    for (key, value) in &settings {
        if is_passed_on(key, value)? {
            query += &format!("&{}={}", encoded(key), encoded(value));
        }
    }
    let url = |(host, port): (String, String)| {
        let given = [("host", host), ("port", port)].into_iter().filter(|own| !own.1.is_empty());
        let address: String = given.map(|(key, own)| format!("&{key}={}", encoded(&own))).collect();
        format!("postgres://?{query}{address}")
    };
    Ok(Servers { urls: hosts.into_iter().map(url).collect(), connect_timeout })
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The parts of `postgres://USER:PASSWORD@HOST:PORT,.../DATABASE?KEY=VALUE&...`, by libpq's keys.
fn split(url: &str) -> anyhow::Result<Settings> {
    let (_, rest) =
        url.split_once("://").context("the database URL must start with postgres://")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = addresses.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts),
        ("port", if ports.trim_matches(',').is_empty() { "" } else { &ports }),
    ];
    let mut settings = Settings::new();
    for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        settings.insert(key.into(), percent_decode_str(value).decode_utf8_lossy().into());
    }
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        let key = ALIASES.iter().find(|alias| alias.0 == key).map_or(&*key, |alias| alias.1);
        settings.insert(key.into(), value.into());
    }
    Ok(settings)
}

/// An IPv6 address is in brackets.
fn host_and_port(address: &str) -> (&str, &str) {
    let (host, port) =
        address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port)
}

/// Each with its port. Either may be empty for the default.
fn hosts(settings: &mut Settings) -> anyhow::Result<Vec<(String, String)>> {
    let [hosts, ports] = ["host", "port"].map(|key| settings.remove(key).unwrap_or_default());
    let hosts: Vec<&str> = hosts.split(',').collect();
    let ports: Vec<&str> = ports.split(',').collect();
    ensure!(
        [1, hosts.len()].contains(&ports.len()),
        "the database URL must have one port, or one for each host"
    );
    ensure!(
        ports.iter().all(|port| port.is_empty() || port.parse::<u16>().is_ok()),
        "a port in the database URL is no number; write a / or ? in a password as %2F or %3F"
    );
    ensure!(
        hosts.len() == 1 || !settings.contains_key("hostaddr"),
        "the setting hostaddr is not supported with several hosts"
    );
    let pairs = hosts.iter().zip(ports.iter().cycle());
    Ok(pairs.map(|(&host, &port)| (host.into(), port.into())).collect())
}

/// The driver's mode that checks what libpq would.
fn tls_mode(settings: &mut Settings, home: Option<String>) -> anyhow::Result<&'static str> {
    let mode = settings.remove("sslmode").unwrap_or("prefer".into()).to_ascii_lowercase();
    let usual_root = home.map(|home| format!("{home}/.postgresql/root.crt"));
    if let Some(root) = usual_root.filter(|root| std::path::Path::new(root).is_file()) {
        settings.entry("sslrootcert".into()).or_insert(root);
    }
    let root = settings.get("sslrootcert").filter(|root| !root.is_empty());
    ensure!(
        root.is_none_or(|root| root != "system"),
        "the setting sslrootcert=system is not supported; name the file of the certificates"
    );
    Ok(match mode.as_str() {
        "disable" => "disable",
        // The driver's `allow` never tries TLS.
        "allow" | "prefer" => "prefer",
        "require" if root.is_none() => "require",
        "require" | "verify-ca" => "verify-ca",
        "verify-full" => "verify-full",
        _ => bail!(
            "sslmode is {}; it must be one of: disable, allow, prefer, require, verify-ca, \
             verify-full",
            quoted(&mode)
        ),
    })
}

/// Fails for a setting that would not be honoured.
fn is_passed_on(key: &str, value: &str) -> anyhow::Result<bool> {
    if PASSED_ON.contains(&key) || key.starts_with("options[") {
        return Ok(true);
    }
    if key.starts_with("keepalives") || key == "tcp_user_timeout" {
        tracing::warn!("the setting {key} is not used, as the daemon watches its store itself");
        return Ok(false);
    }
    match SATISFIED.iter().find(|known| known.0 == key) {
        Some((_, values)) if values.contains(&&*value.to_ascii_lowercase()) => Ok(false),
        Some((_, values)) => bail!(
            "the setting {key}={} is not supported; it may be: {}",
            quoted(value),
            values.join(", ")
        ),
        None if key.chars().all(|c| c.is_ascii_lowercase() || c == '_') => {
            bail!("the setting {key} is not supported")
        }
        None => bail!("the database URL has a setting that Postgres does not know"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(url: &str, variables: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let variable = |name: &str| Some(variables.iter().find(|own| own.0 == name)?.1.into());
        let servers = read(url, variable).map_err(|error| error.to_string())?;
        Ok(servers.urls.iter().map(|url| url.replace("postgres://?", "")).collect())
    }

    #[test]
    fn each_host_gets_a_url_with_all_the_settings() {
        let rest = "sslmode=prefer&dbname=d&password=p%40w&user=u";
        assert_eq!(
            urls("postgresql://u:p%40w@a:1,[::1],%2Frun:3/d?target_session_attrs=primary", &[]),
            Ok(["a&port=1", "%3A%3A1", "%2Frun&port=3"]
                .map(|own| format!("{rest}&host={own}"))
                .into())
        );
        assert_eq!(
            urls("postgres:///?host=a,b&port=7&sslmode=require", &[("PGSSLROOTCERT", "ca")]),
            Ok(["a", "b"]
                .map(|own| format!("sslmode=verify-ca&sslrootcert=ca&host={own}&port=7"))
                .into())
        );
    }

    #[test]
    fn a_setting_that_would_not_hold_is_refused_by_name() {
        for (query, variable, name) in [
            ("channel_binding=require", None, "channel_binding"),
            ("", Some(("PGCHANNELBINDING", "require")), "channel_binding"),
            ("", Some(("PGSSLMODE", "verify_full")), "sslmode"),
            ("gssencmode=require", None, "gssencmode"),
            ("require_auth=scram-sha-256", None, "require_auth"),
            ("sslcrl=file", None, "sslcrl"),
            ("sslrootcert=system", None, "sslrootcert"),
            ("ssl_min_protocol_version=TLSv1.3", None, "ssl_min_protocol_version"),
            ("target_session_attrs=standby", None, "target_session_attrs"),
            ("host=a,b,c&port=1,2", None, "one for each host"),
        ] {
            let refusal = urls(&format!("postgres://u:secret@/d?{query}"), variable.as_slice());
            assert!(refusal.is_err_and(|cause| cause.contains(name) && !cause.contains("secret")));
        }
    }
}
