//! The front end: redirects loads, runs statements and reports health.

use std::io;
use std::net::SocketAddr;

use serde_json::{Value, json};

use super::cluster::Shared;
use super::http::Request;
use super::{BACK_ENDS, PASSWORD, USER, sql};

const DEFAULT_ROW_LIMIT: u64 = 1000;

pub(super) fn serve(shared: &Shared, mut request: Request, back_end: SocketAddr) -> io::Result<()> {
    shared.lock().count_request();
    let (method, path) = (request.method.clone(), request.path.clone());
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let reply = match (method.as_str(), segments.as_slice(), request.authorize()) {
        ("GET", ["api", "health"], _) => {
            success(json!({"online_backend_num": BACK_ENDS, "total_backend_num": BACK_ENDS}))
        }
        (_, _, Err(denied)) => envelope(401, "Unauthorized", denied.into()),
        ("PUT", ["api", _, _, "_stream_load"], _) if request.header("expect").is_none() => {
            json!({"status": "FAILED", "msg": "There is no 100-continue header"})
        }
        ("PUT", ["api", _, _, "_stream_load"], _) => {
            let back_end = shared.lock().advertised.unwrap_or(back_end);
            let location = format!("Location: http://{USER}:{PASSWORD}@{back_end}{path}?\r\n");
            return request.reply("307 Temporary Redirect", &location, "");
        }
        ("POST", ["api", "query", "internal" | "default_cluster", database], _) => {
            let streamed = !request.header_is("x-doris-stream", "false");
            query(shared, database, &request.body()?, streamed)
        }
        _ => return request.reply("404 Not Found", "", ""),
    };
    request.reply_json(&reply)
}

fn query(shared: &Shared, database: &str, body: &[u8], streamed: bool) -> Value {
    let body: Value = match serde_json::from_slice(body) {
        Ok(body) => body,
        Err(error) => return envelope(500, "Internal Error", error.to_string().into()),
    };
    let Some(statement) = body["stmt"].as_str().filter(|statement| !statement.is_empty()) else {
        return envelope(403, "Bad Request", "Missing statement request body".into());
    };
    if shared.lock().demands_admin {
        let denied = "Access denied; you need (at least one of) the (Admin_priv) privilege(s) for this operation";
        return envelope(401, "Unauthorized", denied.into());
    }
    if shared.lock().denies_local_login {
        let message = format!(
            "Failed to execute sql: java.sql.SQLInvalidAuthorizationSpecException: (conn=1) Access denied for user '{USER}@127.0.0.1' (using password: YES)"
        );
        return envelope(1, "Error", message.into());
    }
    let outcome = sql::run(&mut shared.lock(), database, statement);
    match outcome {
        Ok(None) => success(json!({"type": "exec_status", "status": {}, "time": 1})),
        Ok(Some(mut answer)) => {
            // Nothing in the reply tells that rows were cut off.
            if !streamed {
                answer.rows.truncate(body["limit"].as_u64().unwrap_or(DEFAULT_ROW_LIMIT) as usize);
            }
            let meta =
                answer.columns.iter().map(|(name, kind)| json!({"name": name, "type": kind}));
            let meta: Vec<Value> = meta.collect();
            success(json!({"type": "result_set", "meta": meta, "data": answer.rows, "time": 1}))
        }
        Err(message) => {
            let message = format!(
                "Failed to execute sql: java.sql.SQLException: (conn=1) errCode = 2, detailMessage = {message}"
            );
            envelope(1, "Error", message.into())
        }
    }
}

fn success(data: Value) -> Value {
    envelope(0, "success", data)
}

/// `msg` names only the kind of a failure; its cause is in `data`.
pub(super) fn envelope(code: u32, msg: &str, data: Value) -> Value {
    json!({"msg": msg, "code": code, "data": data, "count": 0})
}
