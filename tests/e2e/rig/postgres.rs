//! A real PostgreSQL.

use std::{
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use sqlx::Connection;

use super::*;

pub struct Postgres {
    process: Option<Process>,
    port: u16,
    folder: tempfile::TempDir,
}

impl Postgres {
    pub async fn new() -> Self {
        let mut this =
            Self { process: None, port: free_port(), folder: tempfile::tempdir().unwrap() };
        let made = this
            .command("initdb")
            .args(["--no-sync", "--auth=trust", "--username=test"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{}", stderr(&made));
        this.start().await;
        this
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    pub async fn start(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        self.process = Some(Process::spawn(&mut command, &self.folder.path().join("log")));
        eventually!(sqlx::PgConnection::connect(&self.url()).await.is_ok());
    }

    /// Cuts every connection, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            signal(process.0.id(), rustix::process::Signal::QUIT);
            process.0.wait().unwrap();
        }
    }

    /// What `pg_dump --clean` prints.
    pub fn dump(&self, flags: &[&str]) -> String {
        let output =
            program("pg_dump").arg("--clean").args(flags).arg(self.url()).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        // Without the lines that bracket it, a dump can be run in parts.
        let text = stdout(&output);
        let lines = text
            .lines()
            .filter(|it| !it.starts_with(r"\restrict") && !it.starts_with(r"\unrestrict"));
        lines.map(|it| format!("{it}\n")).collect()
    }

    pub fn psql(&self, script: &str) {
        let file = self.folder.path().join("script.sql");
        std::fs::write(&file, script).unwrap();
        let output = program("psql")
            .args(["-v", "ON_ERROR_STOP=1", "-f"])
            .arg(file)
            .arg(self.url())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
    }

    fn command(&self, name: &str) -> Command {
        const NOBODY: u32 = 65534;
        let mut command = program(name);
        // It refuses to run as root.
        if rustix::process::getuid().is_root() {
            chown(&self.folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder).args(["-D", "data"]);
        command
    }
}

fn program(name: &str) -> Command {
    Command::new(tool("postgres").canonicalize().unwrap().with_file_name(name))
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
