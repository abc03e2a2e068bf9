//! Who is calling.

use std::{
    collections::HashMap,
    fs, io,
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::{Arc, Mutex},
};

use aws_lc_rs::{
    constant_time::verify_slices_are_equal,
    digest::{SHA256, digest},
};
use axum::{
    extract::{ConnectInfo, Request, State, connect_info::Connected},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
    serve::IncomingStream,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tokio::net::TcpListener;

use super::{Service, reply::Failure};
use crate::{
    local_users::LocalUsers,
    resource::{api::Credential, decode, field::distinct, yaml},
};

/// Who may call.
#[derive(Clone)]
pub(crate) enum Callers {
    /// Each of them is an admin.
    Local(LocalUsers),
    Users(Arc<Users>),
}

/// The peer's address and ours.
#[derive(Clone)]
pub(super) struct Ends(Result<(SocketAddr, SocketAddr), io::ErrorKind>);

impl Connected<IncomingStream<'_, TcpListener>> for Ends {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let local = stream.io().set_nodelay(true).and(stream.io().local_addr());
        Self(local.map(|it| (*stream.remote_addr(), it)).map_err(|it| it.kind()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Admin,
    Developer,
    Consumer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Users {
    users: Vec<User>,
    /// A hash of each user's password once it has been right, since bcrypt is slow on purpose.
    #[serde(skip)]
    proven: Mutex<HashMap<String, Vec<u8>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    username: String,
    /// Plain, or a bcrypt hash.
    password: Credential,
    roles: Vec<Role>,
}

#[derive(Clone)]
pub(super) struct Caller {
    pub name: String,
    roles: Vec<Role>,
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.roles.contains(&Role::Admin)
    }

    /// What its objects are recorded under. An admin's need no grants.
    pub fn as_developer(&self) -> Option<String> {
        (!self.is_admin()).then(|| self.name.clone())
    }

    /// Requires that it is an admin, or has `role`.
    pub fn require(&self, role: Option<Role>) -> Result<(), Failure> {
        match self.is_admin() || role.is_some_and(|it| self.roles.contains(&it)) {
            true => Ok(()),
            false => Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("the roles of {} do not allow this", self.name),
            )),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the users in {}: {cause}", file.display())]
pub(crate) struct UsersError {
    file: std::path::PathBuf,
    cause: String,
}

impl Users {
    pub fn load(file: &Path) -> Result<Self, UsersError> {
        let read = || {
            let text = fs::read_to_string(file).map_err(|it| it.to_string())?;
            let documents =
                yaml::documents(&text).map_err(|(line, cause)| format!("line {line}: {cause}"))?;
            let users: Self = decode(&[], &documents.first().ok_or("it is empty")?.1)
                .map_err(|it| it.to_string())?;
            distinct("the user", users.users.iter().map(|it| &it.username)).map(|()| users)
        };
        read().map_err(|cause| UsersError { file: file.into(), cause })
    }

    fn identify(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, encoded) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = BASE64_STANDARD
            .decode(encoded)
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        let user = self.users.iter().find(|it| it.username == name)?;

        let hash = |text: &str| digest(&SHA256, text.as_bytes()).as_ref().to_vec();
        let proven = || self.proven.lock().expect("no holder of this lock panics");
        let is_hashed = user.password.0.parse::<bcrypt::HashParts>().is_ok();
        let known =
            if is_hashed { proven().get(name).cloned() } else { Some(hash(&user.password.0)) };
        let is_right = known
            .is_some_and(|it| verify_slices_are_equal(&it, &hash(password)).is_ok())
            || (is_hashed && bcrypt::verify(password, &user.password.0).is_ok_and(|it| it));
        is_right.then(|| {
            proven().insert(name.into(), hash(password));
            Caller { name: name.into(), roles: user.roles.clone() }
        })
    }
}

pub(super) async fn admit(
    State(service): State<Service>,
    ConnectInfo(ends): ConnectInfo<Ends>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_local = matches!(service.callers, Callers::Local(_));
    let forbidden = |why: String| Failure::new(StatusCode::FORBIDDEN, why).into_response();
    if let Err(why) = check_site(request.headers(), is_local) {
        return forbidden(why.into());
    }
    let caller = match service.callers.clone() {
        Callers::Local(users) => match ends
            .0
            .map_err(|it| it.to_string())
            .and_then(|(peer, local)| users.check(peer, local))
        {
            Ok(()) => Some(Caller { name: "anonymous".into(), roles: vec![Role::Admin] }),
            Err(why) => return forbidden(why),
        },
        Callers::Users(users) => {
            let headers = request.headers().clone();
            tokio::task::spawn_blocking(move || users.identify(&headers)).await.ok().flatten()
        }
    };
    let Some(caller) = caller else {
        let failure =
            Failure::new(StatusCode::UNAUTHORIZED, "a user's name and password are needed");
        return ([(header::WWW_AUTHENTICATE, r#"Basic realm="Chancery""#)], failure)
            .into_response();
    };
    if service.outcome.borrow().is_none() {
        return Failure::unavailable("nothing is served until every source has been read")
            .into_response();
    }
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(caller);
    response
}

/// Keeps out the pages of other sites, which a browser on this machine would let call us: by their
/// origin, and, where nothing else stands in the way, by a name of theirs that resolves to loopback.
fn check_site(headers: &HeaderMap, is_open: bool) -> Result<(), &'static str> {
    let text =
        |name| headers.get(name).map(|it: &axum::http::HeaderValue| it.to_str().unwrap_or("?"));
    let host = text("host").unwrap_or_default();
    let is_own = text("origin")
        .is_none_or(|origin| origin.split_once("://").is_some_and(|(_, it)| it == host));
    if !is_own || text("sec-fetch-site").is_some_and(|it| !["same-origin", "none"].contains(&it)) {
        return Err("another site's page may not call this API");
    }
    let name = host
        .parse::<Authority>()
        .map(|it| it.host().trim_matches(['[', ']']).to_owned())
        .unwrap_or_default();
    match !is_open
        || name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    {
        true => Ok(()),
        false => Err("without users, the Host must be localhost or a loopback address"),
    }
}
