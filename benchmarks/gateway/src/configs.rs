//! Each server's configuration. The peers keep their upstream connections, log nothing and, but for
//! one, add no header. The gateway has its breaker, its metrics and its forwarding headers on.

pub const MANY_ROUTES: usize = 1_000;
/// What every client asks for. The last of the routes serves it.
pub const PATH: &str = "/api/service-999/orders/42";

/// The last `routes` of a thousand, so that one path suits every count and is matched last.
pub fn breakerbox(port: u16, upstream: u16, routes: usize, settings: &str) -> String {
    let route = |number| {
        format!(
            "
    - id: service-{number}
      uri: http://127.0.0.1:{upstream}
      predicates: [Path=/api/service-{number}/**]
      filters: [CircuitBreaker=service-{number}]"
        )
    };
    let routes: String = (MANY_ROUTES - routes..MANY_ROUTES).map(route).collect();
    format!(
        "
breakerbox:
  listen: 127.0.0.1:{port}
  admin.listen: 127.0.0.1:0
  workers: 1
  {settings}
  routes:{routes}
"
    )
}

/// What goes beside `--upstream`.
pub fn breakerbox_without_routes(port: u16) -> String {
    format!("breakerbox: {{listen: '127.0.0.1:{port}', admin.listen: '127.0.0.1:0', workers: 1}}")
}

pub const BREAKERBOX_TLS: &str = "tls: {certificate: certificate.pem, key: key.pem}";

/// What nginx speaks to its clients.
#[derive(Clone, Copy)]
pub enum Listener {
    Plain,
    Tls,
    Http2,
}

fn nginx_serving(port: u16, listener: Listener, upstreams: &str, location: &str) -> String {
    let tls =
        "ssl_protocols TLSv1.3; ssl_certificate certificate.pem; ssl_certificate_key key.pem;";
    let (options, tls) = match listener {
        Listener::Plain => ("", ""),
        Listener::Tls => ("ssl", tls),
        Listener::Http2 => ("ssl http2", tls),
    };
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
        listen 127.0.0.1:{port} {options};
        {tls}
        location / {{ {location} }}
    }}
}}
"
    )
}

pub fn upstream(port: u16) -> String {
    nginx_serving(
        port,
        Listener::Plain,
        "",
        r#"default_type application/json; return 200 '{"id":42,"state":"shipped"}';"#,
    )
}

pub const LARGE_FILE: &str = "large.bin";

pub fn large_upstream(port: u16) -> String {
    let location =
        format!("root .; sendfile on; open_file_cache max=1; try_files /{LARGE_FILE} =404;");
    nginx_serving(port, Listener::Plain, "", &location)
}

/// By default nginx would read a large reply in pieces of 4 KB, and might write it to disk.
pub const LARGE_BUFFERS: &str = "proxy_buffer_size 128k; proxy_buffers 4 128k;";

/// The five that the gateway adds.
pub const FORWARDING_HEADERS: &str = r#"
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-Port $server_port;
    proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header Forwarded 'proto=$scheme;host="$http_host";for="$remote_addr:$remote_port"';
"#;

pub fn nginx(port: u16, listener: Listener, upstream: u16, directives: &str) -> String {
    nginx_serving(
        port,
        listener,
        &format!(
            "upstream orders {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 1000000000; }}"
        ),
        &format!(
            r#"proxy_pass http://orders; proxy_http_version 1.1; proxy_set_header Connection ""; {directives}"#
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

pub const TRAEFIK_ROUTES_FILE: &str = "traefik-routes.yml";

pub fn traefik(port: u16) -> String {
    format!(
        "
global: {{checkNewVersion: false, sendAnonymousUsage: false}}
log: {{level: ERROR}}
entryPoints:
  web: {{address: '127.0.0.1:{port}'}}
providers:
  file: {{filename: {TRAEFIK_ROUTES_FILE}, watch: false}}
"
    )
}

pub fn traefik_routes(upstream: u16) -> String {
    format!(
        "
http:
  routers:
    orders:
      rule: PathPrefix(`/api/`)
      middlewares: [breaker]
      service: orders
  middlewares:
    breaker:
      circuitBreaker:
        expression: ResponseCodeRatio(500, 600, 0, 600) > 0.5
  services:
    orders:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:{upstream}
"
    )
}
