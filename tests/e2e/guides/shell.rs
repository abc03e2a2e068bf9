//! The reader's terminal: one `bash`, so that variables and background jobs outlast a command.

use std::{
    env, fs,
    io::Write,
    os::unix::{fs::symlink, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::*;

pub struct Shell {
    /// The working folder, which starts empty.
    pub folder: PathBuf,
    /// Holds the programs, and the command that runs with its output.
    private: PathBuf,
    bash: Child,
}

pub struct Outcome {
    pub code: u8,
    /// Standard output and standard error together.
    pub output: String,
}

impl Shell {
    pub fn start(rig: &Rig) -> Self {
        let (folder, private) = (rig.scratch("reader"), rig.scratch("shell"));
        fs::create_dir(&folder).unwrap();
        fs::create_dir(&private).unwrap();
        symlink(&rig.program, private.join("chancery")).unwrap();
        symlink(&*ENVOY, private.join("envoy")).unwrap();
        // Without a terminal, curl would print a progress meter.
        fs::write(private.join(".curlrc"), "silent\nshow-error\nnoproxy = \"*\"\n").unwrap();

        let mut bash = Command::new("bash")
            .current_dir(&folder)
            .env("PATH", format!("{}:{}", private.display(), env::var("PATH").unwrap()))
            .env("OWN", &private)
            .env("CURL_HOME", &private)
            .env("CHANCERY_XDS_ADDRESS", rig.address("xds"))
            .env("CHANCERY_ADMIN_ADDRESS", rig.address("admin"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        // `kill 0` signals bash's own process group. The trap also runs if the test is killed, as
        // that closes bash's input. SIGTERM lets Chancery stop its Envoys, which have other groups.
        writeln!(bash.stdin.as_mut().unwrap(), r#"trap 'trap "" TERM; kill 0; wait' EXIT"#)
            .unwrap();
        Self { folder, private, bash }
    }

    pub async fn run(&mut self, command: &str) -> Outcome {
        let file = |name| self.private.join(name);
        fs::write(file("command"), command).unwrap();
        fs::write(file("code"), "").unwrap();
        let line = r#". "$OWN/command" < /dev/null > "$OWN/output" 2>&1; echo $? > "$OWN/code""#;
        writeln!(self.bash.stdin.as_mut().unwrap(), "{line}").unwrap();
        let code = wait_for(&format!("`{command}` ends"), async || {
            fs::read_to_string(file("code")).unwrap().strip_suffix('\n')?.parse().ok()
        })
        .await;
        Outcome { code, output: String::from_utf8_lossy(&fs::read(file("output")).unwrap()).into() }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _already_gone = kill_process(Pid::from_child(&self.bash), Signal::TERM);
        let _ = self.bash.wait();
        if std::thread::panicking() {
            let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            for path in
                files.map(|it| it.path()).filter(|it| it.extension() == Some("log".as_ref()))
            {
                let log = fs::read_to_string(&path).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                let last = lines[lines.len().saturating_sub(15)..].join("\n");
                eprintln!("--- {}\n{last}", path.display());
            }
        }
    }
}
