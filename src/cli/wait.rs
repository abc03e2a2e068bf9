//! `chancery wait`

use std::{path::PathBuf, time::Duration};

use anyhow::anyhow;
use clap::Args;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::Code;

use super::{
    client::{self, Server},
    print::printable,
};
use crate::{
    inspect::pb::{Awaited, GetPendingRequest},
    resource::{Severity, field},
    source::file,
    transform::Registry,
};

const POLL: Duration = Duration::from_millis(50);
/// However short the timeout, the server has this long for one answer.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 all are live, 1 the time ran out, 2 the command could not run."
)]
pub(super) struct Wait {
    /// Such as httproute/shop/cart, or gateway/web in the namespace default
    #[arg(value_name = "KIND/[NAMESPACE/]NAME", value_parser = named, required_unless_present = "from")]
    objects: Vec<Awaited>,
    /// Wait until the server has of these files and folders exactly what is in them now
    #[arg(long, num_args = 1.., value_name = "PATH")]
    from: Vec<PathBuf>,
    /// How long to wait, also for the server to start
    #[arg(long, env = "CHANCERY_TIMEOUT", default_value = "60s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    server: Server,
}

fn named(text: &str) -> Result<Awaited, &'static str> {
    let (kind, namespace, name) = match Vec::from_iter(text.split('/'))[..] {
        ref parts if parts.contains(&"") => return Err("a part is empty"),
        [kind, name] => (kind, "", name),
        [kind, namespace, name] => (kind, namespace, name),
        _ => return Err("expected KIND/NAME or KIND/NAMESPACE/NAME"),
    };
    Ok(Awaited {
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        digest: String::new(),
    })
}

fn duration(text: &str) -> Result<Duration, String> {
    field::Duration::try_from(text.to_owned()).map(|it| it.0)
}

impl Wait {
    pub fn run(mut self, registry: &Registry) -> anyhow::Result<bool> {
        let update = file::read(&self.from, &registry.catalog())?;
        if let Some(problem) =
            update.survey.problems.iter().find(|it| it.severity == Severity::Error)
        {
            anyhow::bail!("{problem}");
        }
        self.objects.extend(update.objects.values().flatten().map(|entry| Awaited {
            kind: format!("{}.{}", entry.key.kind.name, entry.key.kind.group),
            namespace: entry.key.namespace.to_string(),
            name: entry.key.name.to_string(),
            digest: entry.digest.to_string(),
        }));
        // Such a mistake is not one to wait out.
        self.server.tls()?;

        let reasons = client::run(self.poll())?;
        reasons.iter().for_each(|reason| eprintln!("still waiting: {}", printable(reason)));
        Ok(reasons.is_empty())
    }

    /// Returns the last answer.
    async fn poll(&self) -> anyhow::Result<Vec<String>> {
        let (deadline, mut last) =
            (Instant::now() + self.timeout, Err(anyhow!("no answer from Chancery")));
        let mut limit = deadline.max(Instant::now() + FIRST_ANSWER);
        while let Ok(answer) = timeout_at(limit, self.ask()).await {
            let is_refused = |it: &tonic::Status| {
                matches!(it.code(), Code::Unauthenticated | Code::InvalidArgument)
            };
            let is_final = answer
                .as_ref()
                .map_or_else(|it| it.downcast_ref().is_some_and(is_refused), Vec::is_empty);
            (last, limit) = (answer, deadline);
            if is_final || Instant::now() >= deadline {
                break;
            }
            sleep(POLL).await;
        }
        last
    }

    async fn ask(&self) -> anyhow::Result<Vec<String>> {
        let paths =
            self.from.iter().flat_map(|it| [std::path::absolute(it), it.canonicalize()]).flatten();
        let paths = paths.map(|it| it.display().to_string()).collect();
        let request = GetPendingRequest { objects: self.objects.clone(), paths };
        Ok(self.server.connect().await?.get_pending(request).await?.into_inner().reasons)
    }
}
