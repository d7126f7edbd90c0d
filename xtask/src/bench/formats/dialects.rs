//! How each server writes a hit, with the fields that sessionize passes over as well.

use super::hit::Hit;

const HOST: &str = "www.example.com";
const NO_REFERER: &[&str] = &["referer", "referer_host", "verdict", "verdict_reason"];
const NO_LATENCY: &[&str] = &["mean_latency_ms"];

pub(super) struct Dialect {
    pub(super) name: &'static str,
    /// What stands above the first hit.
    pub(super) header: &'static str,
    pub(super) line: fn(&Hit<'_>) -> String,
    /// What `sessionize run` must be told.
    pub(super) flags: &'static [&'static str],
    /// The columns of `sessions` that cannot be those of the combined log, or `*` for all.
    pub(super) lacks: &'static [&'static str],
}

const fn plain(name: &'static str, line: fn(&Hit<'_>) -> String) -> Dialect {
    Dialect { name, header: "", line, flags: &[], lacks: &[] }
}

/// The first is the one that the others are compared with.
pub(super) const DIALECTS: &[Dialect] = &[
    plain("combined", combined),
    plain("vhost", |hit| format!("{HOST}:443 {}", combined(hit))),
    plain("syslog", syslog),
    plain("Docker", docker),
    Dialect { lacks: &["user_id", "client_ip"], ..plain("nine-field JSON", nine_fields) },
    plain("nginx JSON", nginx_json),
    plain("Caddy", caddy),
    plain("Traefik JSON", traefik),
    plain("ECS", ecs),
    Dialect { header: CSV_HEADER, ..plain("CSV", csv) },
    Dialect { header: IIS_HEADER, ..plain("IIS", iis) },
    Dialect { header: CLOUDFRONT_HEADER, ..plain("CloudFront", cloudfront) },
    Dialect { lacks: NO_REFERER, ..plain("ALB", alb) },
    Dialect { flags: &["--log-format", LOG_FORMAT], ..plain("--log-format", custom) },
    plain("HAProxy", haproxy),
    Dialect { lacks: NO_REFERER, ..plain("Envoy", envoy) },
    plain("S3", s3),
    Dialect { lacks: NO_LATENCY, ..plain("Nginx Proxy Manager", proxy_manager) },
    Dialect { lacks: NO_LATENCY, ..plain("Bunny", bunny) },
    Dialect { lacks: &["*"], ..plain("Squid", squid) },
    plain("logfmt", logfmt),
    plain("Google Cloud", google),
    plain("journald", journald),
    plain("CRI", |hit| format!("{:.9} stdout F {}", hit.time, combined(hit))),
];

fn combined(hit: &Hit<'_>) -> String {
    let Hit { client, stamp, url, status, bytes, referer, agent, seconds, .. } = hit;
    format!(
        r#"{client} - - [{stamp}] "GET {url} HTTP/1.1" {status} {bytes} "{referer}" "{agent}" {seconds}"#
    )
}

fn syslog(hit: &Hit<'_>) -> String {
    format!("{} edge-1 nginx[812]: {}", hit.time.strftime("%b %e %T"), combined(hit))
}

fn docker(hit: &Hit<'_>) -> String {
    let line = combined(hit).replace('"', "\\\"");
    format!(r#"{{"log":"{line}\n","stream":"stdout","time":"{:.9}"}}"#, hit.time)
}

fn nine_fields(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, agent, millis, .. } = hit;
    let (time, is_mobile) = (hit.time.as_microsecond(), agent.contains("Mobi"));
    let referer = hit.referer_within("", "");
    [
        format!(r#"{{"user_id":"{client}","timestamp":{time},"url":"{url}","#),
        format!(r#""referer":"{referer}","user_agent":"{agent}","status":{status},"#),
        format!(r#""bytes_sent":{bytes},"is_mobile":{is_mobile},"latency_ms":{millis}.0}}"#),
    ]
    .concat()
}

fn nginx_json(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, agent, seconds, .. } = hit;
    let (time, referer) = (hit.time.strftime("%FT%T+00:00"), hit.referer_within("", ""));
    [
        format!(r#"{{"time_iso8601":"{time}","remote_addr":"{client}","remote_user":"","#),
        format!(r#""request":"GET {url} HTTP/1.1","status":"{status}","#),
        format!(r#""body_bytes_sent":"{bytes}","request_time":"{seconds}","#),
        format!(r#""http_referer":"{referer}","http_user_agent":"{agent}"}}"#),
    ]
    .concat()
}

fn caddy(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, agent, seconds, .. } = hit;
    let (time, referer) = (hit.time.as_second(), hit.referer_within(r#""Referer":[""#, r#""],"#));
    [
        &format!(r#"{{"level":"info","ts":{time}.0,"logger":"http.log.access","#),
        &format!(r#""msg":"handled request","request":{{"remote_ip":"{client}","#),
        &format!(r#""remote_port":"50412","client_ip":"{client}","proto":"HTTP/2.0","#),
        &format!(r#""method":"GET","host":"{HOST}","uri":"{url}","headers":{{{referer}"#),
        &format!(r#""User-Agent":["{agent}"],"Accept":["*/*"],"Accept-Encoding":["gzip, br"]}},"#),
        r#""tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2"}},"#,
        &format!(r#""bytes_read":0,"user_id":"","duration":{seconds},"size":{bytes},"#),
        &format!(r#""status":{status},"resp_headers":{{"Server":["Caddy"]}}}}"#),
    ]
    .concat()
}

fn traefik(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, millis, .. } = hit;
    let (nanos, referer) =
        (millis * 1_000_000, hit.referer_within(r#""request_Referer":""#, "\","));
    [
        &format!(r#"{{"ClientHost":"{client}","ClientPort":"50412","ClientUsername":"-","#),
        &format!(r#""DownstreamContentSize":{bytes},"DownstreamStatus":{status},"#),
        &format!(r#""Duration":{nanos},"OriginContentSize":{bytes},"OriginDuration":{nanos},"#),
        &format!(r#""OriginStatus":{status},"Overhead":0,"RequestContentSize":0,"#),
        &format!(r#""RequestHost":"{HOST}","RequestMethod":"GET","RequestPath":"{url}","#),
        r#""RequestProtocol":"HTTP/2.0","RetryAttempts":0,"RouterName":"site@docker","#,
        &format!(r#""StartUTC":"{time:.9}","entryPointName":"websecure","level":"info","msg":"","#),
        &format!(r#"{referer}"request_User-Agent":"{agent}","time":"{time}"}}"#),
    ]
    .concat()
}

fn ecs(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, millis, .. } = hit;
    let (nanos, referer) = (millis * 1_000_000, hit.referer_within(r#","referrer":""#, "\""));
    [
        format!(r#"{{"@timestamp":"{time:.3}","ecs":{{"version":"8.11.0"}},"#),
        format!(r#""event":{{"duration":{nanos}}},"source":{{"ip":"{client}"}},"#),
        format!(r#""http":{{"request":{{"method":"GET"{referer}}},"#),
        format!(r#""response":{{"status_code":{status},"body":{{"bytes":{bytes}}}}}}},"#),
        format!(r#""url":{{"original":"{url}"}},"user_agent":{{"original":"{agent}"}}}}"#),
    ]
    .concat()
}

const CSV_HEADER: &str =
    "timestamp,client_ip,method,url,status,bytes_sent,referer,user_agent,latency_ms\n";

fn csv(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, millis, .. } = hit;
    let referer = hit.referer_within("", "");
    format!(r#"{time},{client},GET,{url},{status},{bytes},{referer},"{agent}",{millis}"#)
}

const IIS_HEADER: &str = "#Software: Microsoft Internet Information Services 10.0\r\n\
    #Version: 1.0\r\n\
    #Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip \
    cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status sc-bytes time-taken\r\n";

fn iis(hit: &Hit<'_>) -> String {
    let Hit { client, status, bytes, referer, millis, .. } = hit;
    let (time, agent) = (hit.time.strftime("%F %T"), hit.agent.replace(' ', "+"));
    let (stem, query) = hit.stem_and_query();
    format!(
        "{time} 192.0.2.10 GET {stem} {query} 443 - {client} {agent} {referer} {status} 0 0 \
         {bytes} {millis}\r"
    )
}

const CLOUDFRONT_HEADER: &str = "#Version: 1.0\n\
    #Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status \
    cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id \
    x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher\n";

fn cloudfront(hit: &Hit<'_>) -> String {
    let Hit { client, status, bytes, referer, seconds, .. } = hit;
    let (time, agent) = (hit.time.strftime("%F\t%T"), hit.agent.replace(' ', "%20"));
    let (stem, query) = hit.stem_and_query();
    format!(
        "{time}\tFRA56-P1\t{bytes}\t{client}\tGET\tcdn.example.net\t{stem}\t{status}\t{referer}\t\
         {agent}\t{query}\t-\tHit\t{bytes:056x}\t{HOST}\thttps\t412\t{seconds}\t-\tTLSv1.3\t\
         TLS_AES_128_GCM_SHA256"
    )
}

fn alb(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, seconds, .. } = hit;
    format!(
        "https {time:.6} app/site/5d1f0c2a9be34477 {client}:50412 192.0.2.10:80 0.000 {seconds} \
         0.000 {status} {status} 412 {bytes} \"GET https://{HOST}:443{url} HTTP/1.1\" \"{agent}\" \
         TLS_AES_128_GCM_SHA256 TLSv1.3 \
         arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/site/7c41e0b5d2a69f38 \
         \"Root=1-{bytes:032x}\" \"{HOST}\" \"session-reused\" 0 {time:.6} \"forward\" \"-\" \"-\" \
         \"192.0.2.10:80\" \"{status}\" \"-\" \"-\""
    )
}

const LOG_FORMAT: &str = "$time_iso8601|$status|$remote_addr|$request_method|$request_uri|\
    $body_bytes_sent|$request_time|$upstream_cache_status|\"$http_referer\"|\"$http_user_agent\"";

fn custom(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, referer, agent, seconds, .. } = hit;
    let time = hit.time.strftime("%FT%T+00:00");
    format!(r#"{time}|{status}|{client}|GET|{url}|{bytes}|{seconds}|MISS|"{referer}"|"{agent}""#)
}

fn haproxy(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, agent, millis, .. } = hit;
    let (time, referer) = (hit.time.strftime("%d/%b/%Y:%T.000"), hit.referer_within("", ""));
    format!(
        "{} lb1 haproxy[41]: {client}:50412 [{time}] web~ site/s1 0/0/1/{millis}/{millis} {status} {bytes} - - ---- \
         9/9/1/1/0 0/0 {{{agent}|{referer}}} \"GET {url} HTTP/1.1\"",
        hit.time.strftime("%b %e %T")
    )
}

fn envoy(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, millis, .. } = hit;
    format!(
        r#"[{time:.3}] "GET {url} HTTP/2" {status} - 0 {bytes} {millis} {millis} "{client}" "{agent}" "{bytes:036x}" "{HOST}" "192.0.2.10:80""#
    )
}

fn s3(hit: &Hit<'_>) -> String {
    let Hit { client, stamp, url, status, bytes, referer, agent, millis, .. } = hit;
    format!(
        "{:064x} site [{stamp}] {client} - {bytes:016X} WEBSITE.GET.OBJECT key \"GET {url} HTTP/1.1\" {status} - {bytes} {bytes} \
         {millis} {millis} \"{referer}\" \"{agent}\" - {bytes:076x} - - - {HOST} - - -",
        7
    )
}

fn proxy_manager(hit: &Hit<'_>) -> String {
    let Hit { client, stamp, url, status, bytes, referer, agent, .. } = hit;
    format!(
        "[{stamp}] - {status} {status} - GET https {HOST} \"{url}\" [Client {client}] [Length {bytes}] [Gzip -] \
         [Sent-to site] \"{agent}\" \"{referer}\""
    )
}

fn bunny(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, referer, agent, .. } = hit;
    let time = hit.time.as_millisecond();
    format!(
        "HIT|{status}|{time}|{bytes}|390|{client}|{referer}|https://{HOST}{url}|DE|{agent}|{bytes:032x}|-"
    )
}

fn squid(hit: &Hit<'_>) -> String {
    let Hit { client, url, status, bytes, millis, .. } = hit;
    let time = hit.time.as_second();
    format!(
        "{time}.000 {millis:6} {client} TCP_MISS/{status} {bytes} GET http://{HOST}{url} - HIER_DIRECT/192.0.2.10 text/plain"
    )
}

fn logfmt(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, referer, agent, millis, .. } = hit;
    format!(
        "time={time} level=info method=GET path=\"{url}\" host={HOST} remote_addr={client} status={status} bytes={bytes} \
         duration={millis}ms referer=\"{referer}\" user_agent=\"{agent}\""
    )
}

fn google(hit: &Hit<'_>) -> String {
    let Hit { client, time, url, status, bytes, agent, seconds, .. } = hit;
    let referer = hit.referer_within(r#""referer":""#, "\",");
    [
        format!(r#"{{"httpRequest":{{"latency":"{seconds}s",{referer}"remoteIp":"{client}","requestMethod":"GET","#),
        format!(r#""requestUrl":"https://{HOST}{url}","responseSize":"{bytes}","status":{status},"userAgent":"{agent}"}},"#),
        format!(r#""insertId":"{bytes:014x}","resource":{{"type":"http_load_balancer"}},"severity":"INFO","timestamp":"{time:.6}"}}"#),
    ]
    .concat()
}

fn journald(hit: &Hit<'_>) -> String {
    let (time, line) = (hit.time.as_microsecond(), combined(hit).replace('"', "\\\""));
    format!(
        r#"{{"__REALTIME_TIMESTAMP":"{time}","PRIORITY":"6","_PID":"812","SYSLOG_IDENTIFIER":"nginx","MESSAGE":"{line}"}}"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "192.0.2.1 - - [02/Nov/2026:00:00:07 +0000] \"GET /find?q=tea HTTP/1.1\" \
        200 812 \"https://example.org/\" \"Agent (a, b)\" 1.020";

    #[test]
    fn a_valid_line_survives_and_a_damaged_one_is_left_out() {
        assert_eq!(combined(&Hit::of_combined(LINE).unwrap()), LINE);
        assert!(Hit::of_combined(&LINE.replace(" 200 ", " 999 ")).is_none());
        assert!(Hit::of_combined(&LINE[..24]).is_none());
    }

    #[test]
    fn json_lines_are_valid_with_and_without_a_referer() {
        for line in [LINE, &LINE.replace("https://example.org/", "-")] {
            for write in [docker, nine_fields, nginx_json, caddy, traefik, ecs] {
                let json = write(&Hit::of_combined(line).unwrap());
                assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
            }
        }
    }
}
