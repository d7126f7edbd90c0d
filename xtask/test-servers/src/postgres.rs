//! A real PostgreSQL server in a temporary directory.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

const START_LIMIT: Duration = Duration::from_secs(120);

/// How [`Postgres::start_with`] sets a server up.
#[derive(Debug, Default)]
pub struct PostgresOptions {
    durable: bool,
    parent: Option<PathBuf>,
    settings: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
}

impl PostgresOptions {
    /// Leaves `fsync` on, as in production.
    pub fn durable(mut self) -> Self {
        self.durable = true;
        self
    }

    /// Keeps the server's files under `dir` instead of the system's temporary directory.
    pub fn under(mut self, dir: &Path) -> Self {
        self.parent = Some(dir.to_owned());
        self
    }

    /// Sets a parameter of `postgresql.conf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push(format!("{name}={value}"));
        self
    }

    /// Puts a file, such as `server.key` or `pg_hba.conf`, in the data directory.
    pub fn file(mut self, name: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), contents.into()));
        self
    }
}

/// A server whose superuser `postgres` logs in by SCRAM with [`Postgres::PASSWORD`].
#[derive(Debug)]
pub struct Postgres {
    home: TempDir,
    /// The user and group to run as, since PostgreSQL refuses to run as root.
    owner: Option<(u32, u32)>,
    port: u16,
    settings: Vec<String>,
    process: Option<Child>,
    databases: AtomicU32,
}

impl Postgres {
    /// The password in every URL.
    pub const PASSWORD: &str = "hunter2";

    /// Starts a server that does not sync its files.
    pub fn start() -> Self {
        Self::start_with(PostgresOptions::default())
    }

    /// Starts a server that is set up as `options` say.
    pub fn start_with(options: PostgresOptions) -> Self {
        let PostgresOptions { durable, parent, mut settings, files } = options;
        if !durable {
            settings.insert(0, "fsync=off".to_owned());
        }
        let home = tempfile::tempdir_in(parent.unwrap_or_else(env::temp_dir))
            .expect("a directory for PostgreSQL");
        let owner = (home.path().metadata().unwrap().uid() == 0).then(unprivileged_user);
        let databases = AtomicU32::new(0);
        let mut server = Self { home, owner, port: 0, settings, process: None, databases };

        server.hand_over(server.home.path(), 0o700);
        server.write("password", Self::PASSWORD.as_bytes());
        let initdb = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale";
        let mut command = server.command("initdb");
        output(command.args(initdb.split(' ')).args((!durable).then_some("--no-sync")));
        for (name, contents) in files {
            server.write(&format!("data/{name}"), &contents);
        }
        // Another process may take a port between our finding it and the server binding it.
        let started = (0..5).any(|_| {
            server.port = free_port();
            server.launch()
        });
        assert!(started, "PostgreSQL did not start:\n{}", server.log());
        server
    }

    /// The URL of the database `postgres`.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// Creates an empty database, and returns its URL.
    pub fn new_database(&self) -> String {
        let name = format!("db{}", self.databases.fetch_add(1, Ordering::Relaxed));
        sql(&self.url(), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// The port on 127.0.0.1, which a restart keeps.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        let log = fs::read(self.home.path().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// Puts PgBouncer, in transaction mode, before the server.
    pub fn pooler(&self) -> Pooler {
        self.write("users", format!("\"postgres\" \"{}\"\n", Self::PASSWORD).as_bytes());
        let log = self.home.path().join("pooler.log");
        let logged = || fs::read_to_string(&log).unwrap_or_default();
        // Debian keeps it outside an ordinary user's path.
        let path = format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default());
        for _ in 0..5 {
            let port = free_port();
            // Taking turns makes each transaction meet another server process.
            let settings = format!(
                "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
                 listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n\
                 auth_file = users\npool_mode = transaction\nserver_round_robin = 1\n",
                self.port
            );
            self.write("pooler.ini", settings.as_bytes());
            let mut command = self.as_owner(Command::new("pgbouncer"));
            command.env("PATH", &path).arg("pooler.ini").stderr(File::create(&log).unwrap());
            let process = command.spawn().expect("PgBouncer is missing: `apt install pgbouncer`");
            let (mut pooler, started) = (Pooler { process, port }, Instant::now());
            while started.elapsed() < START_LIMIT && pooler.process.try_wait().unwrap().is_none() {
                if logged().contains("process up") {
                    return pooler;
                }
                thread::sleep(Duration::from_millis(5));
            }
        }
        panic!("PgBouncer did not start:\n{}", logged());
    }

    /// Stops the server as a crash would. Committed transactions survive.
    pub fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        // pg_ctl's own waiting polls only ten times a second.
        let asked = self.command("pg_ctl").args("stop -D data -m immediate -W".split(' ')).output();
        if !asked.is_ok_and(|output| output.status.success()) {
            let _ = process.kill();
        }
        let _ = process.wait();
    }

    /// Starts the server again with the same data and URLs, stopping it first if it runs.
    pub fn start_again(&mut self) {
        self.stop();
        assert!(self.launch(), "PostgreSQL did not start again:\n{}", self.log());
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    /// Whether the server came to accept connections.
    fn launch(&mut self) -> bool {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        command.stdout(Stdio::null()).stderr(File::create(self.home.path().join("log")).unwrap());
        let process = self.process.insert(command.spawn().expect("postgres starts"));

        let (started, pid) = (Instant::now(), process.id().to_string());
        while started.elapsed() < START_LIMIT && process.try_wait().unwrap().is_none() {
            let status = fs::read_to_string(self.home.path().join("data/postmaster.pid"));
            let lines = Vec::from_iter(status.as_deref().unwrap_or_default().lines());
            if lines.first() == Some(&&*pid) && lines.last().is_some_and(|l| l.trim() == "ready") {
                return true;
            }
            thread::sleep(Duration::from_millis(5));
        }
        self.stop();
        false
    }

    fn command(&self, name: &str) -> Command {
        self.as_owner(program(name))
    }

    fn as_owner(&self, mut command: Command) -> Command {
        command.current_dir(self.home.path());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn write(&self, name: &str, contents: &[u8]) {
        let path = self.home.path().join(name);
        fs::write(&path, contents).unwrap();
        self.hand_over(&path, 0o600);
    }

    fn hand_over(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        let (user, group) = self.owner.unzip();
        chown(path, user, group).unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A running PgBouncer, from [`Postgres::pooler`].
#[derive(Debug)]
pub struct Pooler {
    process: Child,
    port: u16,
}

impl Pooler {
    /// The URL of the database `postgres`.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", Postgres::PASSWORD, self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A quiet `psql` for `url` that stops at the first error.
pub fn psql(url: &str) -> Command {
    let mut command = program("psql");
    command.args(["-X", "-q", "-w", "-v", "ON_ERROR_STOP=1", "-d", url]);
    command.env("PGCLIENTENCODING", "UTF8").env("PGTZ", "UTC");
    command
}

/// Runs `query`, which must succeed, and returns its rows as text. Times are in UTC.
pub fn sql(url: &str, query: &str) -> Vec<Vec<Option<String>>> {
    // Text never holds NUL, so only the two markers could be mistaken for data.
    const NULL: &str = "\u{1}null\u{2}";
    const BETWEEN: &str = "\u{1}next\u{2}";
    let null = format!("null={NULL}");
    let text = output(psql(url).args(["-A", "-t", "-0", "-F", BETWEEN, "-P", &null, "-c", query]));
    let value = |text: &str| (text != NULL).then(|| text.to_owned());
    text.split_terminator('\0').map(|row| row.split(BETWEEN).map(value).collect()).collect()
}

/// One of PostgreSQL's programs, which the caller's `PG*` variables do not reach.
fn program(name: &str) -> Command {
    static BIN: LazyLock<Option<PathBuf>> = LazyLock::new(find_programs);
    let bin = BIN.as_ref().expect(
        "PostgreSQL is missing: install it with `apt install postgresql` or `brew install postgresql`",
    );
    let mut command = Command::new(bin.join(name));
    for (variable, _) in env::vars_os() {
        if variable.as_encoded_bytes().starts_with(b"PG") {
            command.env_remove(variable);
        }
    }
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command
}

fn find_programs() -> Option<PathBuf> {
    let complete = |dir: &PathBuf| ["initdb", "psql"].iter().all(|name| dir.join(name).is_file());
    let newest_of_debian = || {
        let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
        let bins = versions.filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse::<u32>().ok()?, entry.path().join("bin")))
        });
        bins.filter(|(_, bin)| complete(bin)).max().map(|(_, bin)| bin)
    };
    let configured = || {
        let answer = Command::new("pg_config").arg("--bindir").output().ok()?;
        Some(PathBuf::from(str::from_utf8(&answer.stdout).ok()?.trim())).filter(complete)
    };
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).find(complete).or_else(newest_of_debian).or_else(configured)
}

fn unprivileged_user() -> (u32, u32) {
    let id = |flag, name| {
        let answer = Command::new("id").args([flag, name]).output().ok()?;
        str::from_utf8(&answer.stdout).ok()?.trim().parse().ok()
    };
    let ids = |name| id("-u", name).zip(id("-g", name));
    ids("postgres").or_else(|| ids("nobody")).expect("a user named postgres or nobody")
}

fn output(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
    let complaint = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success(), "{:?} failed: {complaint}", Vec::from_iter(command.get_args()));
    String::from_utf8(done.stdout).expect("output in UTF-8")
}
