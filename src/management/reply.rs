//! Bodies as they come, and failures as they go.

use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::MAX_BODY;
use crate::{resource::yaml, source::database::Error};

pub(super) type Reply = Result<(StatusCode, Json<Value>), Failure>;

pub(super) fn ok(body: Value) -> Reply {
    Ok((StatusCode::OK, Json(body)))
}

pub(super) struct Failure {
    code: StatusCode,
    message: String,
    /// Each is `FIELD: CAUSE`, or a cause alone.
    errors: Vec<String>,
}

impl Failure {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), errors: Vec::new() }
    }

    pub fn invalid(errors: impl IntoIterator<Item = String>) -> Self {
        let errors = Vec::from_iter(errors);
        Self { code: StatusCode::BAD_REQUEST, message: errors.join("; "), errors }
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn missing(what: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{what} does not exist"))
    }

    pub fn unavailable(why: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        tracing::error!(error = error.in_full(), "the store has failed");
        Self::unavailable(
            "the store does not answer; whether a write was stored shows once it does",
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let errors = self.errors.iter().map(|error| {
            let (field, message) =
                error.split_once(": ").filter(|(it, _)| !it.contains(' ')).unwrap_or(("", error));
            // serde names the object that lacks a field.
            let lacking =
                message.strip_prefix("missing field `").and_then(|it| it.strip_suffix('`'));
            let field = lacking.map_or(field.into(), |it| format!("{field}.{it}"));
            json!({ "field": field.trim_start_matches('.'), "message": message })
        });
        let body = json!({ "status": "error", "message": self.message, "errors": Value::from_iter(errors) });
        (self.code, Json(body)).into_response()
    }
}

/// One JSON or YAML object, whatever the content type says. An empty body is an empty one.
pub(super) struct Document(pub Value);

impl<S: Send + Sync> FromRequest<S> for Document {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|error| match error.status() {
                code @ StatusCode::PAYLOAD_TOO_LARGE => {
                    Failure::new(code, format!("the body is over {MAX_BODY} bytes"))
                }
                code => Failure::new(code, "the body cannot be read"),
            })?;
        let text = str::from_utf8(&bytes)
            .map_err(|_| Failure::invalid(["the body is not UTF-8".into()]))?;
        let documents = yaml::documents(text).map_err(|(line, cause)| {
            Failure::invalid([format!("line {line} of the body: {cause}")])
        })?;
        let mut documents = documents.into_iter().map(|(_, it)| it).filter(|it| !it.is_null());
        match (documents.next().unwrap_or(json!({})), documents.next()) {
            (object @ Value::Object(_), None) => Ok(Self(object)),
            _ => Err(Failure::invalid(["the body must be one object".into()])),
        }
    }
}
