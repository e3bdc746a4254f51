//! The log of overrides. A binary of its own: `tracing` caches for the whole process whether anyone
//! listens.

use std::sync::Mutex;

use breakerbox::Registry;
use breakerbox_admin::Admin;
use hyper::service::Service;

#[tokio::test]
async fn an_override_is_one_line_whatever_the_name() {
    let registry = Registry::new();
    registry.get("two\nlines\x1b[2J");
    let admin = Admin::builder(registry).build().unwrap();
    let request =
        http::Request::post("http://localhost/actuator/circuitbreakers/two%0Alines%1B[2J")
            .body(r#"{"updateState":"disable"}"#.to_owned());

    let (reader, writer) = std::io::pipe().unwrap();
    let subscriber = tracing_subscriber::fmt().without_time().with_ansi(false);
    let logging =
        tracing::subscriber::set_default(subscriber.with_writer(Mutex::new(writer)).finish());
    admin.call(request.unwrap()).await.unwrap();
    drop(logging);
    let log = std::io::read_to_string(reader).unwrap();
    assert_eq!(
        log.lines().last().unwrap().trim(),
        r#"INFO breakerbox_admin: overruled through the admin API breaker="two\nlines\u{1b}[2J" update=DISABLE"#
    );
}
