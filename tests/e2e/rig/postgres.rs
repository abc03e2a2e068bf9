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

    fn command(&self, program: &str) -> Command {
        const NOBODY: u32 = 65534;
        let mut command =
            Command::new(tool("postgres").canonicalize().unwrap().with_file_name(program));
        // It refuses to run as root.
        if rustix::process::getuid().is_root() {
            chown(&self.folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder).args(["-D", "data"]);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
