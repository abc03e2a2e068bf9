//! The request and response types of the management API: [`RequestBody`] parses a JSON or YAML
//! body, and [`ErrorResponse`] renders an error as JSON.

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

pub(super) type Reply = Result<(StatusCode, Json<Value>), ErrorResponse>;

pub(super) fn ok(body: Value) -> Reply {
    Ok((StatusCode::OK, Json(body)))
}

/// A failed request: its HTTP status, a message, and any errors in individual fields.
pub(super) struct ErrorResponse {
    code: StatusCode,
    message: String,
    /// Each error has the form `FIELD: CAUSE`, or is only a cause.
    errors: Vec<String>,
}

impl ErrorResponse {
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

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{what} does not exist"))
    }

    pub fn unavailable(why: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        tracing::error!(error = error.with_cause(), "the store has failed");
        Self::unavailable(
            "the store does not answer; a write may or may not have been saved, so check once the store is back",
        )
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let errors = self.errors.iter().map(|error| {
            let (field, message) =
                error.split_once(": ").filter(|(it, _)| !it.contains(' ')).unwrap_or(("", error));
            // serde reports a missing field at its parent object, so append the field's name.
            let missing_field =
                message.strip_prefix("missing field `").and_then(|it| it.strip_suffix('`'));
            let field = missing_field.map_or(field.into(), |it| format!("{field}.{it}"));
            json!({ "field": field.trim_start_matches('.'), "message": message })
        });
        let body = json!({ "status": "error", "message": self.message, "errors": Value::from_iter(errors) });
        (self.code, Json(body)).into_response()
    }
}

/// A request body of one JSON or YAML object, regardless of the `Content-Type`. An empty body is
/// read as an empty object.
pub(super) struct RequestBody(pub Value);

impl<S: Send + Sync> FromRequest<S> for RequestBody {
    type Rejection = ErrorResponse;

    async fn from_request(request: Request, state: &S) -> Result<Self, ErrorResponse> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|error| match error.status() {
                code @ StatusCode::PAYLOAD_TOO_LARGE => {
                    ErrorResponse::new(code, format!("the body is over {MAX_BODY} bytes"))
                }
                code => ErrorResponse::new(code, "the body cannot be read"),
            })?;
        let text = str::from_utf8(&bytes)
            .map_err(|_| ErrorResponse::invalid(["the body is not UTF-8".into()]))?;
        let documents = yaml::documents(text).map_err(|(line, cause)| {
            ErrorResponse::invalid([format!("line {line} of the body: {cause}")])
        })?;
        let mut documents = documents.into_iter().map(|(_, it)| it).filter(|it| !it.is_null());
        match (documents.next().unwrap_or(json!({})), documents.next()) {
            (object @ Value::Object(_), None) => Ok(Self(object)),
            _ => Err(ErrorResponse::invalid(["the body must be one object".into()])),
        }
    }
}
