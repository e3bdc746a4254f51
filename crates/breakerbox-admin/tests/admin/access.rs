use breakerbox::{Mode, Registry};
use breakerbox_admin::Admin;

use crate::support::{Site, send, with_tokens};

const DATA_PATHS: [&str; 8] = [
    "/metrics",
    "/actuator/prometheus",
    "/actuator/health",
    "/actuator/circuitbreakers",
    "/actuator/circuitbreakers/orders",
    "/actuator/circuitbreakerevents",
    "/hystrix.stream",
    "/status",
];

async fn site(token: &str, read_only_token: &str) -> Site {
    let site = Site::start_with(Registry::builder(), |admin| {
        with_tokens(admin, token, read_only_token)
    })
    .await;
    site.registry.get("orders");
    site
}

/// The distinct statuses of all data paths. HEAD, because the stream never ends.
async fn reading(site: &Site, headers: &[(&str, &str)]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for path in DATA_PATHS {
        statuses.push(send(site.address, "HEAD", path, headers, "").await.status);
    }
    statuses.dedup();
    statuses
}

async fn forcing(site: &Site, headers: &[(&str, &str)]) -> u16 {
    let (path, body) = (
        "/actuator/circuitbreakers/orders",
        r#"{"updateState":"FORCE_OPEN"}"#,
    );
    let status = send(site.address, "POST", path, headers, body).await.status;
    let breaker = site.registry.get("orders");
    assert_eq!(breaker.mode() == Mode::ForcedOpen, status == 200);
    breaker.reset();
    status
}

#[tokio::test]
async fn each_token_gives_its_own_rights() {
    let site = site("secret\r\n", " viewer ").await;
    for (authorization, read, control) in [
        ("Bearer secret", 200, 200),
        ("bearer  secret", 200, 200),
        ("Bearer viewer", 200, 403),
        ("Bearer secre", 401, 401),
        ("Bearer secrets", 401, 401),
        ("Bearer ", 401, 401),
        ("Basic secret", 401, 401),
        ("secret", 401, 401),
    ] {
        let headers = [("authorization", authorization), ("host", "admin.example")];
        assert_eq!(reading(&site, &headers).await, [read], "{authorization}");
        assert_eq!(forcing(&site, &headers).await, control, "{authorization}");
    }
    assert_eq!(reading(&site, &[]).await, [401]);
    assert_eq!(site.post("/dashboard/switch", "{}").await.status, 401);
    assert_eq!(
        site.get("/metrics").await.headers["www-authenticate"],
        "Bearer"
    );
}

#[tokio::test]
async fn a_read_only_token_alone_lets_nobody_control() {
    let site = site("", "viewer").await;
    assert_eq!(reading(&site, &[]).await, [401]);
    assert_eq!(forcing(&site, &[]).await, 401);
    assert_eq!(
        forcing(&site, &[("authorization", "Bearer viewer")]).await,
        403
    );
}

#[tokio::test]
async fn probes_and_the_empty_page_need_no_token() {
    let site = site("secret", "").await;
    for path in ["/", "/dashboard/main.js", "/livez", "/readyz"] {
        assert_eq!(site.get(path).await.status, 200, "{path}");
    }
    site.admin.set_ready(false);
    assert_eq!(site.get("/readyz").await.status, 503);
    assert_eq!(site.get("/livez").await.status, 200);
    assert_eq!(site.get("/actuator/health/readiness").await.status, 503);
    assert_eq!(site.get("/actuator/health/liveness").await.status, 200);
}

#[tokio::test]
async fn without_a_token_only_its_own_page_and_local_tools_are_served() {
    let site = site("", "").await;
    let local = ("host", "localhost:9090");
    let cases: [(&[(&str, &str)], u16); 16] = [
        (&[], 200),
        (&[("host", "LOCALHOST")], 200),
        (
            &[("host", "[::1]:9090"), ("origin", "http://[::1]:9090")],
            200,
        ),
        (
            &[
                local,
                ("origin", "http://localhost:9090"),
                ("sec-fetch-site", "same-origin"),
            ],
            200,
        ),
        (&[local, ("sec-fetch-site", "none")], 200),
        (&[local, ("origin", "http://localhost:3000")], 403),
        (&[local, ("origin", "https://other.example")], 403),
        (&[local, ("origin", "null")], 403),
        (&[local, ("sec-fetch-site", "cross-site")], 403),
        (
            &[
                ("host", "other.example"),
                ("origin", "http://other.example"),
            ],
            403,
        ),
        (&[("host", "localhost.other.example")], 403),
        (&[("host", "127.0.0.1.other.example")], 403),
        (
            &[
                ("host", "app.localhost:9090"),
                ("origin", "http://app.localhost:9090"),
            ],
            200,
        ),
        (&[local, ("origin", "http://app.localhost:9090")], 403),
        (&[("host", "notlocalhost")], 403),
        (&[("host", "")], 403),
    ];
    for (headers, status) in cases {
        assert_eq!(reading(&site, headers).await, [status], "{headers:?}");
        assert_eq!(forcing(&site, headers).await, status, "{headers:?}");
    }
}

#[tokio::test]
async fn only_a_token_allows_an_address_beyond_loopback() {
    let with = |token| {
        with_tokens(Admin::builder(Registry::new()), token, "")
            .build()
            .unwrap()
    };
    for (address, is_loopback) in [
        ("127.0.0.1:1", true),
        ("[::1]:1", true),
        ("[::ffff:127.0.0.1]:1", true),
        ("0.0.0.0:1", false),
        ("[::]:1", false),
        ("192.0.2.1:1", false),
    ] {
        let address = address.parse().unwrap();
        assert_eq!(with("").check_address(address).is_ok(), is_loopback);
        assert!(with("secret").check_address(address).is_ok());
    }
    let refusal = with("")
        .bind("0.0.0.0:0".parse().unwrap())
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("set an admin token"));
}

#[test]
fn bad_tokens_are_refused_and_none_is_printed() {
    let builder = |token, read| with_tokens(Admin::builder(Registry::new()), token, read);
    for (token, read, cause) in [
        ("hunter2 x", "", "admin token must be"),
        ("", "hunter2é", "admin read-only token must be"),
        ("hunter2", "hunter2\n", "must differ"),
    ] {
        let error = builder(token, read).build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    let builder = builder("hunter2", "hunter23");
    assert!(!format!("{builder:?}").contains("hunter2"));
    assert!(!format!("{:?}", builder.build()).contains("hunter2"));
}

#[test]
fn a_blank_token_is_an_error_and_not_the_lack_of_one() {
    let builder = || Admin::builder(Registry::new());
    for blank in ["", " \r\n"] {
        for (builder, cause) in [
            (builder().token(blank), "admin token is blank"),
            (builder().read_only_token(blank), "read-only token is blank"),
            (
                builder().token("secret").read_only_token(blank),
                "read-only token is blank",
            ),
        ] {
            let error = builder.build().unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
