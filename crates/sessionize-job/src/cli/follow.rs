//! The flags of `follow`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use sessionize_engine::values;

use super::{MirrorArgs, OutputArgs, ResourceArgs, SettingArgs};

const DEFAULT_PORT: u16 = 9464;

#[derive(Args)]
#[command(mut_arg("json", |json| json.help("Print one JSON object for each commit on standard output")))]
pub(crate) struct FollowArgs {
    /// Log files, directories to search, named pipes, or - for standard input; they need not exist yet
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,

    #[command(flatten)]
    pub output: OutputArgs,

    /// How often to commit; stretched if commits would take over a quarter of the time
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_interval)]
    pub interval: Duration,

    /// Serve the report, /metrics and /healthz at a port, an address, or both [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "localhost", value_parser = parse_address)]
    pub serve: Option<SocketAddr>,

    /// Print no line for each commit; warnings and errors remain
    #[arg(long, short)]
    pub quiet: bool,

    /// Count the changed lines of an edited file as new; delete the rows that the settings no longer keep
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub mirrors: MirrorArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,

    #[command(flatten, next_help_heading = super::settings::SAVED)]
    pub settings: SettingArgs,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = values::parse_duration(text)?;
    let sensible = Duration::from_millis(1)..=Duration::from_secs(86_400);
    Ok(sensible
        .contains(&interval)
        .then_some(interval)
        .ok_or("give between 1ms and 1d, as in 5s")?)
}

/// Tells without asking a name server.
pub(super) fn looks_like_address(word: &str) -> bool {
    let port = word.rsplit(':').next().unwrap_or_default();
    let has_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    has_port && !word.contains('/') || host_alone(word).is_some()
}

fn host_alone(text: &str) -> Option<IpAddr> {
    match text {
        "" | "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => text.trim_matches(['[', ']']).parse().ok(),
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let with_port = || {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().ok()?;
        let named = || (host, port).to_socket_addrs().ok()?.next();
        host_alone(host).map(|ip| SocketAddr::new(ip, port)).or_else(named)
    };
    let address = host_alone(text).map(|ip| SocketAddr::new(ip, DEFAULT_PORT)).or_else(with_port);
    Ok(address.ok_or("give a port, an address or both, as in 9464 or 0.0.0.0:9464")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_host_is_on_loopback() {
        let parsed = ["80", ":80", "localhost", "::1", "[::1]:80", "0.0.0.0:80"]
            .map(|text| parse_address(text).unwrap().to_string());
        assert_eq!(
            parsed,
            [
                "127.0.0.1:80",
                "127.0.0.1:80",
                "127.0.0.1:9464",
                "[::1]:9464",
                "[::1]:80",
                "0.0.0.0:80"
            ]
        );
        assert!(parse_address("70000").is_err());
    }
}
