//! The files in `examples/monitoring`, against a Prometheus that scrapes the demo and a program.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use breakerbox::{Pipeline, Registry};
use breakerbox_admin::Admin;
use breakerbox_test_servers::{Process, free_port};
use serde_json::Value;

use crate::support::{Wire, command, wait_until};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/monitoring");

fn post(address: SocketAddr, path: &str, content_type: &str, body: &str) -> Value {
    let (content_type, length) = (
        format!("content-type: {content_type}"),
        format!("content-length: {}", body.len()),
    );
    let mut wire = Wire::connect(address);
    wire.write_head(
        &format!("POST {path}"),
        &["host: localhost", &content_type, &length],
    );
    let reply = wire.write(body).read().unwrap();
    assert_eq!(reply.status(), 200, "{body}: {}", reply.text());
    serde_json::from_slice(&reply.body).unwrap_or_default()
}

/// Whether some series of the result has a number.
fn has_data(prometheus: SocketAddr, query: &str) -> bool {
    let encoded = String::from_iter(query.bytes().map(|byte| format!("%{byte:02X}")));
    let form = "application/x-www-form-urlencoded";
    let reply = post(
        prometheus,
        "/api/v1/query",
        form,
        &format!("query={encoded}"),
    );
    let mut series = reply["data"]["result"].as_array().unwrap().iter();
    series.any(|it| it["value"][1] != "NaN")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Those of the panels and the variables, as Grafana would send them with all chosen.
fn dashboard_queries() -> Vec<String> {
    let file = fs::read_to_string(format!("{FILES}/grafana.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&file).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let variables = items(&dashboard["templating"]["list"]).filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?;
        Some(arguments.rsplit_once(',').unwrap().0)
    });
    let queries = targets
        .map(|it| it["expr"].as_str().unwrap())
        .chain(variables);
    let fill = |query: &str| {
        let query = query.replace("$__rate_interval", "1m");
        query.replace("$job", ".*").replace("$name", ".*")
    };
    queries.map(fill).collect()
}

/// The admin port of a program whose calls pass their deadline, which a gateway does not have.
async fn start_program() -> SocketAddr {
    let pipeline = Pipeline::builder().name("late");
    let pipeline = pipeline
        .deadline(Duration::from_millis(100))
        .build()
        .unwrap();
    let admin = Admin::builder(Registry::new()).watch(pipeline.clone());
    let admin = admin.build().unwrap();
    let server = admin
        .bind(SocketAddr::from(([127, 0, 0, 1], 0)))
        .await
        .unwrap();
    let address = server.local_addr();
    tokio::spawn(server.serve());
    tokio::spawn(async move {
        loop {
            _ = pipeline.run(std::future::pending::<Result<(), ()>>).await;
        }
    });
    address
}

#[test]
#[ignore = "needs Prometheus; .ci/prometheus runs it"]
fn every_panel_and_alert_has_data() {
    let mut demo = command();
    demo.args(["demo", "--port=0", "--duration=10m"]);
    let mut demo = Process(demo.stdout(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(demo.0.stdout.take().unwrap()).lines();
    let first = output.next().unwrap().unwrap();
    let admin: SocketAddr = first.split('/').nth(2).unwrap().parse().unwrap();
    for name in ["accounts", "payments"] {
        let body = format!(r#"{{"name": "{name}", "broken": true}}"#);
        post(admin, "/dashboard/switch", "application/json", &body);
    }

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
        .unwrap();
    let program = runtime.block_on(start_program());

    let folder = tempfile::tempdir().unwrap();
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
         rule_files: ['{FILES}/alerts.yml']\n\
         scrape_configs: [{{job_name: demo, static_configs: [{{targets: ['{admin}', '{program}']}}]}}]"
    );
    fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let server = Command::new("prometheus")
        .args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--log.level=warn",
        ])
        .arg(format!("--web.listen-address={address}"))
        .current_dir(&folder)
        .spawn();
    let _server = Process(server.expect("prometheus is on the PATH"));
    let get = |path| Wire::connect(address).ask(&format!("GET {path}"), &["host: localhost"]);
    wait_until("Prometheus is ready", || {
        TcpStream::connect(address).is_ok() && get("/-/ready").status() == 200
    });

    let mut queries = dashboard_queries();
    let rules: Value = serde_json::from_slice(&get("/api/v1/rules").body).unwrap();
    // The demo does not reach every threshold, so each is left off.
    let without_threshold = |rule: &Value| {
        let (figure, _) = rule["query"].as_str().unwrap().rsplit_once(" > ").unwrap();
        figure.to_owned()
    };
    queries.extend(items(&rules["data"]["groups"][0]["rules"]).map(without_threshold));
    for alert in ["CircuitOpen", "CallsTimingOut", "DeadlinesPassing"] {
        queries.push(format!(r#"ALERTS{{alertname="{alert}"}}"#));
    }
    assert!(queries.len() > 30, "{queries:?}");
    for query in queries {
        wait_until(&format!("there is data for {query}"), || {
            has_data(address, &query)
        });
    }
}
