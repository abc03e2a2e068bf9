//! `chancery wait`: [`Wait`] polls the server's `GetPending` method until the given objects are
//! live on all of their proxies, or the timeout expires.

use std::{path::PathBuf, time::Duration};

use anyhow::anyhow;
use clap::Args;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::Code;

use super::{
    client::{self, AdminClientArgs},
    print::strip_control_chars,
};
use crate::{
    inspect::pb::{Awaited, GetPendingRequest},
    resource::{Severity, field},
    source::file,
    transform::Registry,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The first request gets at least this long, however short `--timeout` is.
const FIRST_RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 all objects are live, 1 timed out, 2 the command could not run."
)]
pub(super) struct Wait {
    /// The objects to wait for, such as httproute/shop/cart, or gateway/web in the default
    /// namespace
    #[arg(value_name = "KIND/[NAMESPACE/]NAME", value_parser = parse_object_ref, required_unless_present = "from")]
    objects: Vec<Awaited>,
    /// Wait until the server serves exactly the current contents of these files and folders
    #[arg(long, num_args = 1.., value_name = "PATH")]
    from: Vec<PathBuf>,
    /// How long to wait, including for the server to start
    #[arg(long, env = "CHANCERY_TIMEOUT", default_value = "60s", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    server: AdminClientArgs,
}

fn parse_object_ref(text: &str) -> Result<Awaited, &'static str> {
    let (kind, namespace, name) = match Vec::from_iter(text.split('/'))[..] {
        ref parts if parts.contains(&"") => return Err("the kind, namespace or name is empty"),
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

fn parse_duration(text: &str) -> Result<Duration, String> {
    field::Duration::try_from(text.to_owned()).map(|it| it.0)
}

impl Wait {
    pub fn run(mut self, registry: &Registry) -> anyhow::Result<bool> {
        let update = file::read(&self.from, &registry.catalog())?;
        if let Some(problem) =
            update.source_status.problems.iter().find(|it| it.severity == Severity::Error)
        {
            anyhow::bail!("{problem}");
        }
        self.objects.extend(update.objects.values().flatten().map(|entry| Awaited {
            kind: format!("{}.{}", entry.key.kind.name, entry.key.kind.group),
            namespace: entry.key.namespace.to_string(),
            name: entry.key.name.to_string(),
            digest: entry.digest.to_string(),
        }));
        // Fail at once if the TLS files cannot be read, since waiting would not help.
        self.server.tls()?;

        let reasons = client::run(self.poll())?;
        reasons
            .iter()
            .for_each(|reason| eprintln!("still waiting: {}", strip_control_chars(reason)));
        Ok(reasons.is_empty())
    }

    /// Polls until nothing is pending, the server rejects the request, or the timeout expires.
    /// Returns the last result.
    async fn poll(&self) -> anyhow::Result<Vec<String>> {
        let (deadline, mut last) =
            (Instant::now() + self.timeout, Err(anyhow!("no answer from Chancery")));
        let mut limit = deadline.max(Instant::now() + FIRST_RESPONSE_TIMEOUT);
        while let Ok(answer) = timeout_at(limit, self.get_pending()).await {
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
            sleep(POLL_INTERVAL).await;
        }
        last
    }

    async fn get_pending(&self) -> anyhow::Result<Vec<String>> {
        let paths =
            self.from.iter().flat_map(|it| [std::path::absolute(it), it.canonicalize()]).flatten();
        let paths = paths.map(|it| it.display().to_string()).collect();
        let request = GetPendingRequest { objects: self.objects.clone(), paths };
        Ok(self.server.connect().await?.get_pending(request).await?.into_inner().reasons)
    }
}
