//! Runs `browser-tests/` against real admin services, which those tests direct through a stage.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use breakerbox::{ManualClock, Mode, OwnedPermit, Registry, Settings};
use breakerbox_admin::Admin;
use hyper::service::Service;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::support::{any_port, call, status, with_tokens};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Cue {
    /// Replaces the scene with an empty one.
    Start {
        token: String,
        viewer: String,
    },
    Configure {
        name: String,
        preset: String,
    },
    Call {
        names: Vec<String>,
        good: u64,
        bad: u64,
    },
    /// Starts a call that never ends.
    Hang {
        name: String,
    },
    Advance {
        ms: u64,
    },
    MetricsOnly {
        name: String,
    },
    Stop {},
    Resume {},
}

struct Scene {
    clock: ManualClock,
    registry: Registry,
    admin: Admin,
    hanging: Vec<OwnedPermit>,
    address: SocketAddr,
    server: Option<JoinHandle<()>>,
}

impl Scene {
    fn new(token: &str, viewer: &str) -> Self {
        let clock = ManualClock::new();
        let registry = Registry::builder().clock(clock.clone()).timed(true);
        let registry = registry.build().unwrap();
        let admin = with_tokens(Admin::builder(registry.clone()), token, viewer);
        Self {
            clock,
            registry,
            admin: admin.build().unwrap(),
            hanging: Vec::new(),
            address: any_port(),
            server: None,
        }
    }

    async fn serve(&mut self) {
        let server = self.admin.bind(self.address).await.unwrap();
        self.address = server.local_addr();
        self.server = Some(tokio::spawn(server.serve()));
    }

    async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.abort();
            let _ = server.await;
        }
    }
}

type Stage = State<Arc<Mutex<Scene>>>;

/// Answers with the scene's address.
async fn act(State(scene): Stage, cue: String) -> String {
    let mut scene = scene.lock().await;
    match serde_json::from_str(&cue).unwrap() {
        Cue::Start { token, viewer } => {
            scene.stop().await;
            *scene = Scene::new(&token, &viewer);
            scene.serve().await;
        }
        Cue::Configure { name, preset } => {
            let settings = match preset.as_str() {
                "adaptive" => Settings::adaptive(),
                "consecutive" => Settings::consecutive(4, Duration::from_secs(30)),
                "resilience4j" => Settings::resilience4j(),
                other => panic!("no preset {other}"),
            };
            scene.registry.configure(&name, settings).unwrap();
        }
        Cue::Call { names, good, bad } => {
            for name in names {
                call(&scene.registry.get(&name), good, bad);
            }
        }
        Cue::Hang { name } => {
            let permit = scene.registry.get(&name).try_acquire_owned().unwrap();
            scene.hanging.push(permit);
        }
        Cue::Advance { ms } => {
            scene.clock.advance(Duration::from_millis(ms));
            // The sample that is due must not take in the calls of the next cue.
            status(&scene.admin, "").await;
        }
        Cue::MetricsOnly { name } => scene.registry.get(&name).configure_mode(Mode::MetricsOnly),
        Cue::Stop {} => scene.stop().await,
        Cue::Resume {} => scene.serve().await,
    }
    format!("http://{}", scene.address)
}

async fn mounted(
    State(scene): Stage,
    request: axum::extract::Request,
) -> http::Response<breakerbox_admin::AdminBody> {
    let admin = scene.lock().await.admin.clone();
    admin.call(request).await.unwrap()
}

#[tokio::test]
#[ignore = "needs Chromium and npm packages; .ci/dashboard runs it"]
async fn the_dashboard_works_in_chromium() {
    let scene = Arc::new(Mutex::new(Scene::new("", "")));
    let app = axum::Router::new()
        .route("/cue", axum::routing::post(act))
        .nest_service(
            "/ops",
            axum::routing::any(mounted).with_state(Arc::clone(&scene)),
        )
        .with_state(scene);
    let listener = TcpListener::bind(any_port()).await.unwrap();
    let stage = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let node = tokio::task::spawn_blocking(move || {
        Command::new("node")
            .args(["--test-reporter=spec", "browser-tests/dashboard.test.js"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env("STAGE", stage)
            .status()
    });
    assert!(node.await.unwrap().expect("node is on the PATH").success());
}
