//! Authentication and roles for the management API.
//!
//! The [`authenticate`] middleware identifies the [`Caller`] of each request, either by HTTP basic
//! authentication against [`Users`] or as a local user of this machine. See [`AuthMode`].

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

use super::{ServerState, reply::ErrorResponse};
use crate::{
    local_users::LocalUsers,
    resource::{api::Credential, decode, field::require_distinct, yaml},
};

/// How callers are authenticated.
#[derive(Clone)]
pub(crate) enum AuthMode {
    /// Only these users of this machine may call, over loopback. Each of them is an admin.
    Local(LocalUsers),
    /// Callers need the name and password of one of the users in `--api-users`.
    Users(Arc<Users>),
}

/// The peer address and the local address of a connection, in that order.
#[derive(Clone)]
pub(super) struct ConnectionAddresses(Result<(SocketAddr, SocketAddr), io::ErrorKind>);

impl Connected<IncomingStream<'_, TcpListener>> for ConnectionAddresses {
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

/// The contents of the `--api-users` file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Users {
    users: Vec<User>,
    /// The SHA-256 hash of each user's password, cached after a successful login because bcrypt is
    /// slow by design.
    #[serde(skip)]
    verified_passwords: Mutex<HashMap<String, Vec<u8>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    username: String,
    /// The password in plain text, or its bcrypt hash.
    password: Credential,
    roles: Vec<Role>,
}

/// The authenticated user of a request.
#[derive(Clone)]
pub(super) struct Caller {
    pub name: String,
    roles: Vec<Role>,
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.roles.contains(&Role::Admin)
    }

    /// The developer name to record on the objects that this caller writes. `None` for an admin,
    /// whose objects can use secrets without a grant.
    pub fn developer_name(&self) -> Option<String> {
        (!self.is_admin()).then(|| self.name.clone())
    }

    /// Fails with 403 unless the caller is an admin or has `role`.
    pub fn require_role(&self, role: Option<Role>) -> Result<(), ErrorResponse> {
        match self.is_admin() || role.is_some_and(|it| self.roles.contains(&it)) {
            true => Ok(()),
            false => Err(ErrorResponse::new(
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
            let users: Self = decode(&[], &documents.first().ok_or("the file is empty")?.1)
                .map_err(|it| it.to_string())?;
            require_distinct("the user", users.users.iter().map(|it| &it.username)).map(|()| users)
        };
        read().map_err(|cause| UsersError { file: file.into(), cause })
    }

    /// Checks the request's basic authentication credentials.
    fn check_basic_auth(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, encoded) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = BASE64_STANDARD
            .decode(encoded)
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        let user = self.users.iter().find(|it| it.username == name)?;

        let hash = |text: &str| digest(&SHA256, text.as_bytes()).as_ref().to_vec();
        let verified = || self.verified_passwords.lock().expect("no holder of this lock panics");
        let is_hashed = user.password.0.parse::<bcrypt::HashParts>().is_ok();
        let known =
            if is_hashed { verified().get(name).cloned() } else { Some(hash(&user.password.0)) };
        let is_right = known
            .is_some_and(|it| verify_slices_are_equal(&it, &hash(password)).is_ok())
            || (is_hashed && bcrypt::verify(password, &user.password.0).is_ok_and(|it| it));
        is_right.then(|| {
            verified().insert(name.into(), hash(password));
            Caller { name: name.into(), roles: user.roles.clone() }
        })
    }
}

/// Middleware that authenticates a request and attaches its [`Caller`]. Responds with 503 until
/// every source has been read.
pub(super) async fn authenticate(
    State(service): State<ServerState>,
    ConnectInfo(addresses): ConnectInfo<ConnectionAddresses>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_local = matches!(service.auth_mode, AuthMode::Local(_));
    let forbidden = |why: String| ErrorResponse::new(StatusCode::FORBIDDEN, why).into_response();
    if let Err(why) = check_origin_and_host(request.headers(), is_local) {
        return forbidden(why.into());
    }
    let caller = match service.auth_mode.clone() {
        AuthMode::Local(users) => match addresses
            .0
            .map_err(|it| it.to_string())
            .and_then(|(peer, local)| users.check(peer, local))
        {
            Ok(()) => Some(Caller { name: "anonymous".into(), roles: vec![Role::Admin] }),
            Err(why) => return forbidden(why),
        },
        AuthMode::Users(users) => {
            let headers = request.headers().clone();
            tokio::task::spawn_blocking(move || users.check_basic_auth(&headers))
                .await
                .ok()
                .flatten()
        }
    };
    let Some(caller) = caller else {
        let failure = ErrorResponse::new(
            StatusCode::UNAUTHORIZED,
            "a valid username and password are required",
        );
        return ([(header::WWW_AUTHENTICATE, r#"Basic realm="Chancery""#)], failure)
            .into_response();
    };
    if service.desired_state.borrow().is_none() {
        return ErrorResponse::unavailable("nothing is served until every source has been read")
            .into_response();
    }
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(caller);
    response
}

/// Rejects cross-site browser requests, by their `Origin` and `Sec-Fetch-Site` headers. If no
/// password is required (`is_local`), also requires a loopback `Host`, to prevent DNS rebinding.
fn check_origin_and_host(headers: &HeaderMap, is_local: bool) -> Result<(), &'static str> {
    let text =
        |name| headers.get(name).map(|it: &axum::http::HeaderValue| it.to_str().unwrap_or("?"));
    let host = text("host").unwrap_or_default();
    let is_same_origin = text("origin")
        .is_none_or(|origin| origin.split_once("://").is_some_and(|(_, it)| it == host));
    if !is_same_origin
        || text("sec-fetch-site").is_some_and(|it| !["same-origin", "none"].contains(&it))
    {
        return Err("cross-origin browser requests are not allowed");
    }
    let name = host
        .parse::<Authority>()
        .map(|it| it.host().trim_matches(['[', ']']).to_owned())
        .unwrap_or_default();
    match !is_local
        || name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    {
        true => Ok(()),
        false => Err("without --api-users, the Host must be localhost or a loopback address"),
    }
}
