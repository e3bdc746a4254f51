//! Each server's configuration. The peers keep their upstream connections, log nothing and, but for
//! one, add no header. The gateway has its breaker, its metrics and its forwarding headers on.

/// A path that the route with this number serves.
pub fn path(route: usize) -> String {
    format!("/api/service-{route}/orders/42")
}

/// The last `routes` of a thousand, so that one path suits every count and is matched last.
pub fn breakerbox(port: u16, upstream: u16, routes: usize) -> String {
    let route = |number| {
        format!(
            "
    - id: service-{number}
      uri: http://127.0.0.1:{upstream}
      predicates: [Path=/api/service-{number}/**]
      filters: [CircuitBreaker=service-{number}]"
        )
    };
    let routes: String = (crate::MANY_ROUTES - routes..crate::MANY_ROUTES)
        .map(route)
        .collect();
    format!(
        "
breakerbox:
  listen: 127.0.0.1:{port}
  admin.listen: 127.0.0.1:0
  workers: 1
  routes:{routes}
"
    )
}

fn nginx_serving(port: u16, upstreams: &str, location: &str) -> String {
    format!(
        "
daemon off;
master_process off;
pid nginx-{port}.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    {upstreams}
    server {{
        listen 127.0.0.1:{port};
        location / {{ {location} }}
    }}
}}
"
    )
}

pub fn upstream(port: u16) -> String {
    nginx_serving(
        port,
        "",
        r#"default_type application/json; return 200 '{"id":42,"state":"shipped"}';"#,
    )
}

/// The five that the gateway adds.
pub const FORWARDING_HEADERS: &str = r#"
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-Port $server_port;
    proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header Forwarded 'proto=$scheme;host="$http_host";for="$remote_addr:$remote_port"';
"#;

pub fn nginx(port: u16, upstream: u16, headers: &str) -> String {
    nginx_serving(
        port,
        &format!(
            "upstream orders {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 1000000000; }}"
        ),
        &format!(
            r#"proxy_pass http://orders; proxy_http_version 1.1; proxy_set_header Connection ""; {headers}"#
        ),
    )
}

pub fn haproxy(port: u16, upstream: u16) -> String {
    format!(
        "
global
    nbthread 1
    maxconn 400
defaults
    mode http
    http-reuse always
    timeout connect 5s
    timeout client 75s
    timeout server 30s
listen orders
    bind 127.0.0.1:{port}
    server orders 127.0.0.1:{upstream}
"
    )
}
