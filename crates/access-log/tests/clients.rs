//! The client behind proxies, and what else headers say of a request.

use access_log::{Config, Event, Hop, Line, Parser, Served};

/// What `read` makes of the last line, which the block and line readers must agree on.
fn seen<T>(config: &Config, lines: &str, read: impl Fn(&Event<'_>) -> T) -> T {
    let last = lines.lines().last().unwrap();
    let block = format!("{lines}\n{last}\n{}\n", " ".repeat(200));
    let (mut general, mut found) = (Parser::with_config(config), None);
    Parser::with_config(config).parse_block(block.as_bytes(), |at, line| {
        assert_eq!(line, general.parse(block[at].as_bytes()), "{lines}");
        if let Line::Event(event) = line {
            found = Some(read(&event));
        }
    });
    found.expect(lines)
}

fn ncsa(client: &str, forwarded: &str) -> String {
    format!(
        r#"{client} - - [02/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "-" "{forwarded}""#
    )
}

fn caddy(status: u16, asked: &str, content_type: &str) -> String {
    format!(
        r#"{{"ts":1772445600,"request":{{"remote_ip":"10.0.0.1","uri":"/","headers":{{{asked}}}}},"status":{status},"resp_headers":{{"Content-Type":["{content_type}"]}}}}"#
    )
}

fn client(config: &Config, line: &str) -> String {
    seen(config, line, |event| event.client_ip.escape_ascii().to_string())
}

#[test]
fn only_a_proxy_is_believed() {
    let plain = Config::default();
    let own = plain.clone().with_proxy("192.0.2.0/24").unwrap();
    let hop = |hop| plain.clone().with_forwarded(hop);
    let last = hop(Hop::FromRight(1.try_into().unwrap()));
    for (config, peer, forwarded, expected) in [
        (&plain, "127.0.0.1", "198.51.100.9, 203.0.113.5, 10.0.0.9", "203.0.113.5"),
        (&plain, "162.158.0.1", "2001:db8::1", "2001:db8::1"),
        (&plain, "192.0.2.1", "203.0.113.5", "192.0.2.1"),
        (&own, "192.0.2.1", "203.0.113.5", "203.0.113.5"),
        (&plain, "10.0.0.1", "192.168.1.7, 10.0.0.2", "192.168.1.7"),
        (&plain, "::ffff:10.0.0.1", "::ffff:203.0.113.5", "203.0.113.5"),
        (&plain, "::ffff:203.0.113.5", "-", "203.0.113.5"),
        (&plain, "192.168.1.7, 203.0.113.5, 198.51.100.9", "-", "203.0.113.5"),
        (&last, "192.168.1.7, 203.0.113.5, 198.51.100.9", "-", "198.51.100.9"),
        (&hop(Hop::First), "192.0.2.1", "10.0.0.3, 203.0.113.5", "10.0.0.3"),
        (&hop(Hop::Peer), "10.0.0.1", "203.0.113.5", "10.0.0.1"),
    ] {
        let json = format!(
            r#"{{"ts":1772445600,"url":"/","status":200,"remote_addr":"{peer}","xff":"{forwarded}"}}"#
        );
        for line in [ncsa(peer, forwarded), json] {
            assert_eq!(client(config, &line), expected, "{line}");
        }
    }
    let headers = r#""CF-Connecting-IP":["203.0.113.5"],"X-Real-Ip":["198.51.100.9"]"#;
    assert_eq!(client(&plain, &caddy(200, headers, "")), "203.0.113.5");
}

#[test]
fn networks_end_where_they_should() {
    let config = Config::default().with_proxy("8.0.0.0/6").unwrap();
    for proxy in ["11.255.255.255", "172.31.0.1", "151.101.1.1", "::1", "fe80::1%eth0", "fd00::1"] {
        assert!(config.is_proxy(proxy.as_bytes()), "{proxy}");
    }
    for other in ["12.0.0.0", "172.32.0.0", "100.128.0.0", "2001:db8::1", "999.1.1.1", "10.x", ""] {
        assert!(!config.is_proxy(other.as_bytes()), "{other}");
    }
    for bad in ["10.0.0.0/33", "10.0.0/8", "::/", ""] {
        assert!(config.clone().with_proxy(bad).is_err(), "{bad}");
    }
}

#[test]
fn headers_say_what_was_served() {
    let document = r#""Sec-Fetch-Dest":["document"]"#;
    for (status, asked, content_type, expected) in [
        (200, "", "Text/HTML; charset=utf-8", Served::Document),
        (200, "", "application/json", Served::Data),
        (200, "", "video/mp4", Served::Media),
        (404, "", "text/html", Served::Unknown),
        (404, r#""Sec-Fetch-Dest":["image"]"#, "text/html", Served::Resource),
        (200, document, "application/pdf", Served::Download),
        (200, document, "application/atom+xml", Served::Feed),
        (200, r#""Sec-Purpose":["prefetch;prerender"]"#, "text/html", Served::Prefetch),
    ] {
        let line = caddy(status, asked, content_type);
        assert_eq!(seen(&Config::default(), &line, |event| event.served), expected, "{line}");
    }
}

#[test]
fn every_format_gives_its_headers() {
    let plain = Config::default();
    let format = |format| plain.clone().with_log_format(format).unwrap();
    let nginx = "$remote_addr $msec $uri $status $sent_http_content_type $geoip_country_code $http_x_real_ip";
    let apache = "%h %{sec}t %U %>s %{Content-Type}o %{CF-IPCountry}i %{True-Client-IP}i";
    let row = "10.0.0.1 1772445600 / 200 text/css de 203.0.113.5";
    let w3c = "#Fields: date time c-ip cs-uri-stem sc-status sc-content-type c-country cs(X-Real-IP)\n\
               2026-03-02 10:00:00 10.0.0.1 / 200 text/css DE 203.0.113.5";
    let csv = "ip,timestamp,url,status,sent_http_content_type,land,x_real_ip\n\
               10.0.0.1,1772445600,/,200,text/css,DE,203.0.113.5";
    let traefik = r#"{"ClientHost":"10.0.0.1","StartUTC":"2026-03-02T10:00:00Z","RequestPath":"/","DownstreamStatus":200,"downstream_Content-Type":"text/css","request_Cf-Ipcountry":"DE","request_X-Real-Ip":"203.0.113.5"}"#;
    let land = plain.clone().with_field("country", "land").unwrap();
    for (config, lines) in [
        (&format(nginx), row),
        (&format(apache), row),
        (&plain, w3c),
        (&land, csv),
        (&plain, traefik),
    ] {
        let said = seen(config, lines, |event| (event.served, event.country));
        assert_eq!(said, (Served::Resource, Some(*b"DE")), "{lines}");
        assert_eq!(client(config, lines), "203.0.113.5", "{lines}");
    }
    for none in ["XX", "T1", "Germany"] {
        assert_eq!(seen(&plain, &traefik.replace("DE", none), |event| event.country), None);
    }
}

#[test]
fn a_user_is_separate_on_each_host() {
    let split = Config::default().with_split_hosts();
    let by_ip = split.clone().with_user_key("ip").unwrap();
    let json = r#"{"user_id":"u","ts":1772445600,"url":"/","status":200,"host":"A.example","ip":"192.0.2.1"}"#;
    for (config, line, expected) in [
        (&split, json, ("u@a.example", true)),
        (&by_ip, json, ("192.0.2.1@a.example", false)),
        (&split, &ncsa("b.example 192.0.2.1", "-"), ("192.0.2.1@b.example", false)),
        (&split, &ncsa("192.0.2.1", "-"), ("192.0.2.1", false)),
    ] {
        let (id, is_own) = seen(config, line, |event| {
            let mut id = Vec::new();
            event.write_user_id(&mut id);
            (String::from_utf8(id).unwrap(), event.has_own_user)
        });
        assert_eq!((id.as_str(), is_own), expected);
    }
}
