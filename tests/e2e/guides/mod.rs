//! Follows each guide in `docs/guides/` as a reader would, in one `bash` and an empty folder.
//!
//! To add a guide, name it in `guides!` below. Each of its fenced blocks must be one of these:
//!
//! - `yaml`, `python` or `sh`: a file, whose first line is `# PATH`.
//! - `diff`: an edit. After `# PATH` come lines that start with `-`, `+` or a space.
//! - `console`: commands after `$ `, continued by `\`, each followed by its answer.
//!
//! In an answer, `...` matches any text in a line, and on a line of its own any lines. Spacing and
//! empty lines do not count. A command is repeated until it prints its answer. One with no answer,
//! or only `...`, runs once and must succeed. One that ends in `&` must redirect its output, and is
//! done when the ports that it names accept connections.
//!
//! Numbers from 8000 to 9999 are ports, and are replaced by free ones. `kubectl`, `helm` and
//! `docker` are [simulated](cluster) against a real API server.

mod cluster;
mod markdown;
mod shell;

use std::{collections::BTreeSet, fs, net::TcpStream, sync::LazyLock};

use regex::{Captures, Regex};

use self::{
    cluster::SimulatedCluster,
    markdown::{Answer, Step},
    shell::{Outcome, Shell},
};
use crate::rig::*;

/// Declares a test for each guide. `a after b` is for a guide that builds on what `b` has set up.
macro_rules! guides {
    ($($guide:ident $(after $earlier:ident)?),+ $(,)?) => {
        const GUIDES: &[&str] = &[$(stringify!($guide)),+];
        $(
            #[tokio::test(flavor = "multi_thread")]
            async fn $guide() {
                let mut reader = Reader::new();
                $(reader.follow(stringify!($earlier)).await;)?
                reader.follow(stringify!($guide)).await;
            }
        )+
    };
}

guides! {
    authentication,
    canary,
    first_route,
    https,
    kubernetes,
    rate_limit,
    troubleshooting,
    upgrade after kubernetes,
}

#[test]
fn every_guide_has_a_test() {
    let files = fs::read_dir(project().join("docs/guides")).unwrap();
    let files = files.map(|it| it.unwrap().file_name().into_string().unwrap());
    let guides: BTreeSet<_> = files.filter(|it| it.ends_with(".md")).collect();
    assert_eq!(guides, GUIDES.iter().copied().map(file_name).collect::<BTreeSet<_>>());
}

fn file_name(guide: &str) -> String {
    guide.replace('_', "-") + ".md"
}

static PORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[89][0-9]{3}\b").unwrap());

struct Reader {
    /// Before the rig, so that its processes end before their folder is deleted.
    shell: Shell,
    cluster: Option<SimulatedCluster>,
    rig: Rig,
}

impl Reader {
    fn new() -> Self {
        let rig = Rig::new();
        Self { shell: Shell::start(&rig), cluster: None, rig }
    }

    async fn follow(&mut self, guide: &str) {
        let name = file_name(guide);
        let text = fs::read_to_string(project().join("docs/guides").join(&name)).unwrap();
        let steps = markdown::parse(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        for (line, step) in steps {
            let place = format!("{name}:{line}");
            match step {
                Step::Write { path, content } => {
                    self.write(&place, &path, &self.localize(&content))
                }
                Step::Edit { path, old, new } => {
                    let text = fs::read_to_string(self.shell.folder.join(&path)).expect(&place);
                    let (old, new) = (self.localize(&old), self.localize(&new));
                    assert_eq!(text.matches(&old).count(), 1, "{place}: must match {path} once");
                    self.write(&place, &path, &text.replace(&old, &new));
                }
                Step::Run { command, answer } => self.expect(&place, &command, &answer).await,
            }
        }
    }

    /// Replaces a guide's ports and its load balancer's address by those of this test.
    fn localize(&self, text: &str) -> String {
        let text = PORT.replace_all(text, |port: &Captures| self.rig.port(&port[0]).to_string());
        text.replace(cluster::ADDRESS_IN_GUIDES, cluster::ADDRESS)
    }

    fn write(&self, place: &str, path: &str, content: &str) {
        fs::write(self.shell.folder.join(path), content).expect(place);
    }

    async fn expect(&mut self, place: &str, command: &str, answer: &str) {
        let (local, answer) = (self.localize(command), Answer::new(&self.localize(answer)));
        let what = format!("{place}: {command}");
        if answer.has_text() {
            let mut previous = None;
            wait_for(&what, async || {
                let output = self.run(&local).await.output;
                if answer.matches(&output) {
                    return Some(());
                }
                if previous.replace(output.clone()).is_none_or(|it| it != output) {
                    eprintln!("{what}\nprinted something else:\n{output}");
                }
                None
            })
            .await;
        } else {
            let Outcome { code, output } = self.run(&local).await;
            assert!(code == 0 && answer.matches(&output), "{what}\nexited with {code}:\n{output}");
        }
        if command.ends_with('&') {
            for port in PORT.find_iter(command) {
                let address = self.rig.address(port.as_str());
                wait_for(&what, async || TcpStream::connect(&address).ok()).await;
            }
        }
    }

    async fn run(&mut self, command: &str) -> Outcome {
        if !cluster::simulates(command) {
            return self.shell.run(command).await;
        }
        if self.cluster.is_none() {
            self.cluster = Some(SimulatedCluster::start().await);
        }
        let rest = self.cluster.as_mut().unwrap().simulate(command, &self.shell.folder).await;
        self.shell.run(&rest).await
    }
}
