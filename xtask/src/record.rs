//! `cargo xtask record-logs`: real servers log the same requests on loopback, for the tests of `access-log`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process;
use crate::workspace::Workspace;

const HEADERS: &str = "Host: www.example.com\r\nReferer: https://example.org/?q=1\r\n\
    User-Agent: Mozilla/5.0 (X11; Linux x86_64) Probe/2\r\nConnection: close\r\n";
const REQUESTS: [&str; 3] = ["GET /a?x=1", "POST /b%20c", "GET /missing"];

/// In `config` and `script`, `PORT`, `ORIGIN` and `DIR` stand for its port, that of the origin, and its
/// directory. The script runs there, and writes the file `log`.
struct Server {
    name: &'static str,
    version: &'static str,
    config: &'static str,
    script: &'static str,
    /// Runs after the requests.
    then: &'static str,
}

const CADDY: Server = Server {
    name: "caddy",
    version: "caddy version",
    config: "{\nadmin off\nauto_https off\n}\n:PORT {\nbind 127.0.0.1\nreverse_proxy 127.0.0.1:ORIGIN\n\
        log {\noutput file DIR/log\nformat {$FORMAT}\n}\n}\n",
    script: "FORMAT=json HOME=DIR exec caddy run --adapter caddyfile --config config.yml",
    then: "",
};

const TRAEFIK: Server = Server {
    name: "traefik",
    version: "traefik version | awk '/^Version/ {print $2}'",
    config: "http:\n  routers: {site: {rule: 'PathPrefix(`/`)', service: site}}\n  \
        services: {site: {loadBalancer: {servers: [{url: 'http://127.0.0.1:ORIGIN'}]}}}\n",
    script: "exec traefik --global.checknewversion=false --global.sendanonymoususage=false \
        --entrypoints.web.address=127.0.0.1:PORT --providers.file.filename=config.yml --accesslog.filepath=log \
        --accesslog.fields.headers.defaultmode=keep --accesslog.format=common",
    then: "",
};

const SERVERS: [Server; 8] = [
    Server {
        name: "haproxy",
        version: "haproxy -v | head -1 | cut -d' ' -f3",
        config: "global\n log stdout format rfc3164 local0\n log-send-hostname lb1\nlisten web\n mode http\n log global\n option httplog\n \
            option dontlognull\n bind 127.0.0.1:PORT\n capture request header Host len 64\n \
            capture request header User-Agent len 200\n capture request header Referer len 200\n server origin 127.0.0.1:ORIGIN\n",
        script: "exec haproxy -f config.yml > log",
        then: "",
    },
    Server {
        name: "apache",
        version: "apache2 -v | head -1 | cut -d' ' -f3",
        config: "LoadModule mpm_event_module mod_mpm_event.so\nLoadModule authz_core_module mod_authz_core.so\n\
            LoadModule proxy_module mod_proxy.so\nLoadModule proxy_http_module mod_proxy_http.so\n\
            ServerName www.example.com\nListen 127.0.0.1:PORT\nUser nobody\nGroup nogroup\nPidFile DIR/pid\nErrorLog DIR/errors\n\
            ProxyPass / http://127.0.0.1:ORIGIN/\n\
            CustomLog DIR/log \"%v:%p %h %l %u %t \\\"%r\\\" %>s %O \\\"%{Referer}i\\\" \\\"%{User-Agent}i\\\" request_time=%D\"\n",
        script: "exec apache2 -X -d /usr/lib/apache2/modules -f DIR/config.yml",
        then: "",
    },
    Server {
        name: "varnish",
        version: "varnishd -V 2>&1 | head -1 | cut -d' ' -f2 | tr -d '('",
        config: "",
        script: "exec varnishd -F -j none -T none -n DIR/work -a 127.0.0.1:PORT -b 127.0.0.1:ORIGIN",
        then: "varnishncsa -d -n DIR/work > log",
    },
    Server {
        name: "squid",
        version: "squid -v | head -1 | cut -d' ' -f4",
        config: "http_port 127.0.0.1:PORT accel\ncache_peer 127.0.0.1 parent ORIGIN 0 no-query no-digest originserver\n\
            http_access allow all\nnever_direct allow all\naccess_log stdio:DIR/log\ncache_log DIR/errors\npid_filename none\n\
            visible_hostname localhost\ndns_nameservers 127.0.0.1\nudp_incoming_address 127.0.0.1\npinger_enable off\n\
            strip_query_terms off\nshutdown_lifetime 0 seconds\n",
        script: "exec squid -N -f DIR/config.yml",
        then: "",
    },
    CADDY,
    Server {
        name: "caddy-console",
        script: "FORMAT=console HOME=DIR exec caddy run --adapter caddyfile --config config.yml",
        ..CADDY
    },
    TRAEFIK,
    Server {
        name: "traefik-json",
        script: "exec traefik --global.checknewversion=false --global.sendanonymoususage=false \
            --entrypoints.web.address=127.0.0.1:PORT --providers.file.filename=config.yml --accesslog.filepath=log \
            --accesslog.fields.headers.defaultmode=keep --accesslog.format=json",
        ..TRAEFIK
    },
];

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let origin = TcpListener::bind("127.0.0.1:0")?;
    let origin_port = origin.local_addr()?.port();
    thread::spawn(move || origin.incoming().flatten().for_each(|stream| drop(answer(&stream))));
    for server in &SERVERS {
        let advice = "install Debian's haproxy, apache2-bin, varnish and squid, and conda-forge's caddy and traefik";
        let log = record(server, origin_port)
            .with_context(|| format!("cannot record {}; {advice}", server.name))?;
        let path =
            workspace.root.join(format!("crates/access-log/tests/recorded/{}.log", server.name));
        fs::write(&path, log)?;
        println!("Wrote {}", path.display());
    }
    Ok(())
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let head = Vec::from_iter(
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
    );
    let status = if head.concat().contains("/missing") { "404 Not Found" } else { "200 OK" };
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Length: 100\r\nConnection: close\r\n\r\n{:100}",
        ""
    )
}

/// Asks a server to stop when it is dropped, so that it stops its own children.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = Command::new("kill").arg(self.0.id().to_string()).status();
        let _ = self.0.wait();
    }
}

/// The log, below a comment with the time and the server's version.
fn record(server: &Server, origin_port: u16) -> Result<String> {
    let dir = tempfile::tempdir()?;
    // Some servers change their user.
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o777))?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let fill = |text: &str| {
        let text = text
            .replace("PORT", &address.port().to_string())
            .replace("ORIGIN", &origin_port.to_string());
        text.replace("DIR", &dir.path().to_string_lossy())
    };
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", &fill(script)]).current_dir(&dir).env("TZ", "UTC").stdin(Stdio::null());
        command
    };
    let version = process::read(&mut shell(server.version))?;
    fs::write(dir.path().join("config.yml"), fill(server.config))?;
    let said = File::create(dir.path().join("said"))?;
    let running = Running(shell(server.script).stdout(said.try_clone()?).stderr(said).spawn()?);
    // A probe of the port would be logged.
    thread::sleep(Duration::from_secs(5));
    let now = jiff::Timestamp::now();
    for request in REQUESTS {
        let said = || fs::read_to_string(dir.path().join("said")).unwrap_or_default();
        let mut stream = TcpStream::connect(address).with_context(said)?;
        write!(stream, "{request} HTTP/1.1\r\n{HEADERS}Content-Length: 0\r\n\r\n")?;
        io::copy(&mut stream, &mut io::sink())?;
    }
    thread::sleep(Duration::from_secs(1));
    process::run(&mut shell(server.then))?;
    drop(running);
    let log = fs::read_to_string(dir.path().join("log"))?;
    ensure!(log.lines().count() == REQUESTS.len(), "it logged other lines:\n{log}");
    Ok(format!("# {now:.0} {}\n{log}", version.split_whitespace().next().unwrap_or_default()))
}
