//! The Dockerfile and the Kubernetes example.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use breakerbox_config::internals;
use breakerbox_config::source::Node;

use crate::support::{BINARY, Gate, Gateway, Upstream, Wire, exactly, in_project};

/// What the Dockerfile makes, with the binary under test in place of the one that it builds.
struct Image {
    root: tempfile::TempDir,
    dockerfile: String,
}

impl Image {
    fn new() -> Self {
        let image = Self {
            root: tempfile::tempdir().unwrap(),
            dockerfile: fs::read_to_string(in_project("Dockerfile")).unwrap(),
        };
        fs::set_permissions(&image.root, PermissionsExt::from_mode(0o755)).unwrap();
        let target = image.path(image.instruction("COPY").rsplit(' ').next().unwrap());
        // By another process: a file that this one writes may be busy in a child of another test.
        let copied = Command::new("install")
            .args(["-D", BINARY])
            .arg(target)
            .status();
        assert!(copied.unwrap().success());
        image
    }

    /// The arguments of the last one.
    fn instruction(&self, name: &str) -> &str {
        let mut lines = self.dockerfile.lines().rev();
        lines
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .trim()
    }

    fn words(&self, instruction: &str) -> Vec<String> {
        serde_json::from_str(self.instruction(instruction)).unwrap()
    }

    fn path(&self, absolute: &str) -> PathBuf {
        self.root.path().join(absolute.strip_prefix('/').unwrap())
    }

    /// As the image's user, or as the one who runs the tests if that is not root.
    fn run(&self, arguments: &str) -> Command {
        let [program] = &self.words("ENTRYPOINT")[..] else {
            panic!("the entry point has arguments")
        };
        let mut command = exactly(self.path(program), arguments);
        let (user, group) = self.instruction("USER").split_once(':').unwrap();
        let [user, group] = [user, group].map(|id| id.parse::<u32>().unwrap());
        assert_ne!(user, 0);
        if self.root.path().metadata().unwrap().uid() == 0 {
            command.uid(user).gid(group);
        }
        command.current_dir(&self.root);
        command
    }
}

/// The sidecar of `examples/sidecar.yml`.
struct Sidecar {
    arguments: String,
    variables: Vec<(String, String)>,
    /// The port and path of each.
    probes: [(String, String); 2],
    service_port: String,
    /// In seconds: its own wait, that of the container behind it, and the pod's grace period.
    waits: [u64; 3],
}

impl Sidecar {
    fn read(file: &Node<'_>) -> Self {
        let optional = |block: Node<'_>| block.parse(|text| Ok(text.to_owned()));
        let text = |block: Node<'_>| optional(block).unwrap();
        let pod = file.get("spec.template.spec");
        let [own, behind] = &pod.get("containers").items()[..] else {
            panic!("not two containers")
        };
        let port = |name: String| {
            let ports = own.get("ports").items();
            let port = ports.iter().find(|port| text(port.get("name")) == name);
            text(port.unwrap().get("containerPort"))
        };
        let variable = |it: &Node<'_>| {
            (
                text(it.get("name")),
                optional(it.get("value")).unwrap_or("secret".into()),
            )
        };
        let probes = ["livenessProbe.httpGet", "readinessProbe.httpGet"].map(|key| own.get(key));
        let [own_wait, wait_behind] =
            [own, behind].map(|it| it.get("lifecycle.preStop.sleep.seconds"));
        Self {
            arguments: Vec::from_iter(own.get("args").items().into_iter().map(text)).join(" "),
            variables: own.get("env").items().iter().map(variable).collect(),
            probes: probes.map(|probe| (port(text(probe.get("port"))), text(probe.get("path")))),
            service_port: port(text(file.get("spec.ports").items()[0].get("targetPort"))),
            waits: [
                own_wait,
                wait_behind,
                pod.get("terminationGracePeriodSeconds"),
            ]
            .map(|it| text(it).parse().unwrap()),
        }
    }
}

#[test]
fn the_image_runs_the_sidecar_through_its_probes_and_its_drain() {
    let image = Image::new();
    let help = image.run(&image.words("CMD").join(" ")).output().unwrap();
    assert!(
        help.status.success()
            && String::from_utf8(help.stdout)
                .unwrap()
                .contains("--upstream")
    );

    let (sidecar, problems) =
        internals::read(&in_project("examples/sidecar.yml"), None, Sidecar::read);
    assert_eq!(problems, []);
    let run = |arguments: &str| {
        let mut command = image.run(arguments);
        command.envs(sidecar.variables.clone());
        command
    };
    let drain = sidecar
        .variables
        .iter()
        .find(|(name, _)| name.ends_with("DRAIN_TIMEOUT"));
    let drain: u64 = drain.unwrap().1.trim_end_matches('s').parse().unwrap();
    let [own_wait, wait_behind, grace] = sidecar.waits;
    assert!(own_wait > 0 && own_wait + drain <= wait_behind && wait_behind < grace);

    // Its own addresses are only checked, since a test stays on free ports of loopback.
    let check = sidecar
        .arguments
        .replace("gateway", "check --strict")
        .replace("--log-format=json", "");
    let checked = run(&check).output().unwrap();
    let report = String::from_utf8(checked.stdout).unwrap();
    assert!(checked.status.success(), "{report}");
    assert!(report.contains(&format!("listen: [::]:{}\n", sidecar.service_port)));
    for (port, _) in &sidecar.probes {
        assert!(report.contains(&format!("admin: [::]:{port}, with a token")));
    }

    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let arguments = image.instruction("EXPOSE").split(' ').fold(
        sidecar
            .arguments
            .replace("http://127.0.0.1:9001", &upstream.to_string()),
        |arguments, port| arguments.replace(&format!("=:{port}"), "=127.0.0.1:0"),
    );
    assert!(!arguments.contains("=:") && arguments.contains(&upstream.to_string()));
    let mut gateway = Gateway::start_by(run(&arguments), "");
    let probe = |gateway: &Gateway, path: &str| {
        let mut kubelet = Wire::connect(gateway.admin);
        kubelet
            .ask(&format!("GET {path}"), &["host: 192.0.2.1:9090"])
            .status()
    };
    let probes = |gateway: &Gateway| {
        sidecar
            .probes
            .each_ref()
            .map(|(_, path)| probe(gateway, path))
    };
    assert_eq!(
        (probes(&gateway), probe(&gateway, "/metrics")),
        ([200, 200], 401)
    );

    let mut client = gateway.connect();
    client.write_head("GET /", &["host: orders"]);
    upstream.wait_for(1);
    assert_eq!(upstream.last().header("host"), Some("orders"));
    gateway.signal("TERM");
    gateway.wait_for_log("draining", 1);
    assert_eq!(probes(&gateway), [200, 503]);
    gate.open();
    assert_eq!(client.read().unwrap().summary(), (200, "late"));
    assert!(gateway.wait_for_exit().success());
}
