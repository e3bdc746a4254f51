use super::*;

#[test]
fn no_output_shows_a_secret() {
    let admin = |keys: &str| format!("breakerbox.admin: {{listen: 9090, {keys}}}");
    for text in [
        admin("token: hunter2, read-only-token: hunter2x"),
        admin("token: hunter2, read-only-token: hunter2"),
        admin("token: hunter2 b"),
        admin("tokn: hunter2"),
        admin("token:hunter2"),
        admin("token: *hunter2"),
        admin("token: \"hunter2"),
        "breakerbox.fleet.url: redis://:hunter2@localhost".into(),
        "breakerbox.fleet.url: rediz://:hunter2@localhost".into(),
        "breakerbox.fleet: redis://:hunter2@localhost".into(),
        "breakerbox.tls: {certificate: a.pem, key: '-----BEGIN hunter2'}".into(),
        "breakerbox.routes: [{uri: 'http://me:hunter2@localhost'}]".into(),
        "breakerbox.routes: [{uri: 'lb://me:hunter2@orders'}]".into(),
        "breakerbox.routes: [{uri: 'http://localhost/?key=hunter2'}]".into(),
        "breakerbox.fallbacks: [{path: /f, headers.Set-Cookie: hunter2}]".into(),
        "breakerbox.workers: ${API_TOKEN}".into(),
        own(
            "filters: ['AddRequestHeader=Authorization, hunter2', 'AddRequestParameter=key, hunter2']",
        ),
        own("filters: ['AddRequestHeader=Authorization Bearer hunter2']"),
        own("filters: ['AddRequestHeader Authorization,hunter2']"),
        own("filters: [AddRequestHeader=Authorization: hunter2]"),
        own("predicates: ['Header=X-Key, hunter2', 'Query=key, hunter2']"),
        own("predicates: ['Header=X-Key, hunter2(']"),
        own("predicates: ['Header=X-Key:hunter2']"),
    ] {
        let loader = loader()
            .environment([("API_TOKEN", "hunter2")])
            .text("app.yml", &text);
        let config = loader.load_gateway::<GatewayConfig>();
        let output = format!("{loader:?} {config:?} {config} {}", config.to_json());
        assert!(!output.contains("hunter2"), "{text}\n{output}");
    }
}
