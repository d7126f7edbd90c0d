//! Says why a request failed. The client's own text is never passed on: it quotes the request's URL
//! and the server's answer, and either may hold keys or tokens.

use std::{io, iter};

use object_store::Error;
use object_store::client::{HttpError, HttpErrorKind};
use reqwest::StatusCode;

use crate::error::advised;
use crate::stream::moved;

pub(super) fn key_advice(scheme: &str) -> &'static str {
    match scheme {
        "s3" => {
            "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and that they may list and read it"
        }
        "gs" => "check GOOGLE_APPLICATION_CREDENTIALS, and that its account may list and read it",
        _ => "check AZURE_STORAGE_ACCOUNT and its key or token, and that they may list and read it",
    }
}

/// The client keeps the type that holds the status to itself.
fn status(error: &Error) -> Option<u16> {
    error.to_string().split_once("status code: ")?.1.get(..3)?.parse().ok()
}

pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(status(error), Some(400 | 401 | 403))
}

/// For an object that was listed a moment ago.
pub(super) fn of_fetch(scheme: &str, error: &Error) -> io::Error {
    match status(error) {
        Some(404 | 412) => moved(),
        _ => explain(scheme, error),
    }
}

pub(super) fn explain(scheme: &str, error: &Error) -> io::Error {
    let text = error.to_string();
    // Tokens come from another server than the objects, so there the fault is in the keys.
    let is_about_token = ["/latest/api/token", "token request"].iter().any(|it| text.contains(it));
    if is_about_token {
        return advised("no keys were accepted, and no token could be fetched", key_advice(scheme));
    }
    if text.contains("redirect without LOCATION") {
        return advised("the bucket is in another region", "set AWS_REGION to that region");
    }
    if let Some(status) = status(error) {
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let code = code.map(|(code, _)| code).filter(|code| code.chars().all(char::is_alphabetic));
        let advice = match (status, code) {
            (_, Some("AuthorizationHeaderMalformed")) => "set AWS_REGION to the bucket's region",
            (_, Some("InvalidObjectState" | "BlobArchived")) => "restore it from its archive tier",
            (_, Some("RequestTimeTooSkewed")) => "set this machine's clock",
            (400 | 401 | 403, _) => key_advice(scheme),
            (404, _) => "check the bucket's name",
            _ => "run again later",
        };
        let code = code.or_else(|| StatusCode::from_u16(status).ok()?.canonical_reason());
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        return advised(format!("the server answered {status}{code}"), advice);
    }
    let first: &dyn std::error::Error = error;
    let causes = || iter::successors(Some(first), |cause| cause.source());
    if matches!(error, Error::InvalidPath { .. }) {
        return advised(
            "an object's name has `//`, a part that is `.` or `..`, or a control character",
            "rename that object, or name a prefix without it",
        );
    }
    let http = causes().find_map(|cause| cause.downcast_ref::<HttpError>());
    let system = causes().filter(|cause| cause.is::<io::Error>()).last();
    let cause = match (http.map(HttpError::kind), system) {
        (Some(HttpErrorKind::InvalidRequest), _) => {
            return advised("the endpoint or the keys are malformed", key_advice(scheme));
        }
        (Some(HttpErrorKind::Timeout), _) => "the server did not answer in time".to_owned(),
        (Some(_), Some(system)) => format!("the connection failed: {system}"),
        (Some(_), None) => "the connection failed".to_owned(),
        (None, _) => "the request could not be made, or its answer was not a bucket's".to_owned(),
    };
    advised(cause, "check the endpoint and the network, and run again")
}
