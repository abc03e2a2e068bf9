//! The flags of `serve --store` ([`StoreArgs`]), and the setup of the store and of the management
//! API's listener from them.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use clap::Args;
use tokio::net::TcpListener;

use super::{address::HostPort, serve::bind};
use crate::{
    management::Users,
    resource::Catalog,
    source::{UpdateSender, database::RecordCache},
};

#[derive(Args)]
#[command(next_help_heading = "Management API")]
pub(super) struct StoreArgs {
    /// Serve the management API, and keep its objects in sqlite:PATH or postgres://...
    #[arg(long = "store", env = "CHANCERY_STORE", hide_env_values = true, value_name = "URL")]
    pub url: Option<String>,
    /// The key that encrypts the store [required for PostgreSQL; default for SQLite: PATH.key,
    /// created on first start]
    #[arg(long, env = "CHANCERY_STORE_KEY", value_name = "FILE", requires = "url")]
    store_key: Option<PathBuf>,
    /// Where to serve the management API
    #[arg(
        long,
        env = "CHANCERY_API_ADDRESS",
        default_value = "127.0.0.1:9090",
        value_name = "HOST:PORT"
    )]
    api_address: HostPort,
    /// A file with the users of the management API. Without it, the API is served only on loopback,
    /// to Chancery's own user and root
    #[arg(long, env = "CHANCERY_API_USERS", value_name = "FILE", requires = "url")]
    api_users: Option<PathBuf>,
    /// An environment variable that templates from the management API or Kubernetes may read
    #[arg(long, env = "CHANCERY_ALLOW_ENV", value_name = "NAME", value_delimiter = ',')]
    pub allow_env: Vec<String>,
}

impl StoreArgs {
    /// Loads the API's users, binds its address and opens the store.
    pub async fn open(
        &self,
        catalog: Catalog,
        updates: UpdateSender,
    ) -> anyhow::Result<(TcpListener, Arc<RecordCache>, Option<Users>)> {
        let users = self.api_users.as_deref().map(Users::load).transpose()?;
        let listener = bind(
            "--api-address",
            &self.api_address,
            users.is_some(),
            "would have no authentication: pass --api-users",
        )
        .await?;
        let opening = crate::source::database::open(
            self.url.as_deref().unwrap_or_default(),
            self.store_key.as_deref(),
            catalog,
            updates,
        );
        Ok((listener, opening.await.context("cannot open the store")?, users))
    }
}
