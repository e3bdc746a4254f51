//! The guide's shell sessions print what the guide says.
//!
//! A page's `yaml` blocks are saved under the names in their first lines. Its `console` blocks then run
//! in one shell, on free ports in place of the guide's. In the guide's output, `…` stands for any text.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::support::BINARY;

const PORTS: [&str; 3] = ["8080", "9090", "9001"];
const SEPARATOR: &str = "~~~\n";

/// A reader takes a moment between commands. In its place, the shell waits for a new server to listen,
/// and for a stopped server to end.
fn script(commands: &[(&str, String)], ports: &[String]) -> String {
    let mut script = String::from("exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null' EXIT\n");
    for (command, _) in commands {
        script += &format!("{command}\n");
        if let Some(job) = command.strip_prefix("kill ") {
            script += &format!("wait {job} 2>/dev/null\n");
        } else if command.ends_with('&') {
            let port = &ports[if command.starts_with("breakerbox") {
                0
            } else {
                2
            }];
            let is_up = format!("(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null");
            script += &format!("for _ in {{1..300}}; do {is_up} && break; sleep 0.1; done\n");
        }
        script += &format!("printf %s '{SEPARATOR}'\n");
    }
    script
}

fn fits(expected: &str, actual: &str) -> bool {
    match expected.split_once('…') {
        None => expected == actual,
        Some((start, rest)) => actual.strip_prefix(start).is_some_and(|tail| {
            (0..=tail.len()).any(|at| tail.get(at..).is_some_and(|tail| fits(rest, tail)))
        }),
    }
}

fn play(page: &str) {
    let path = format!("{}/../../docs/guide/{page}.md", env!("CARGO_MANIFEST_DIR"));
    let listeners = PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.map(|it| it.local_addr().unwrap().port().to_string());
    let words = fs::read_to_string(path).unwrap();
    // One pass over the numbers, since a free port may contain the digits of another port.
    let numbers = words.split_inclusive(|it: char| !it.is_ascii_digit());
    let text = String::from_iter(numbers.map(|word| {
        let digits = word.trim_end_matches(|it: char| !it.is_ascii_digit());
        let place = PORTS.iter().position(|port| *port == digits);
        place.map_or(word.to_owned(), |place| word.replace(digits, &ports[place]))
    }));

    let (folder, mut commands) = (tempfile::tempdir().unwrap(), Vec::<(&str, String)>::new());
    for block in text.split("```").skip(1).step_by(2) {
        if let Some(file) = block.strip_prefix("yaml\n") {
            let name = file.lines().next().unwrap().strip_prefix("# ").unwrap();
            fs::write(folder.path().join(name), file).unwrap();
        }
        for line in block.strip_prefix("console\n").unwrap_or_default().lines() {
            match line.strip_prefix("$ ") {
                Some(command) => commands.push((command, String::new())),
                None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
            }
        }
    }
    assert!(!commands.is_empty());

    let programs = Path::new(BINARY).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell
        .env_clear()
        .env("PATH", format!("{programs}:/usr/bin:/bin"));
    shell
        .current_dir(&folder)
        .arg("-c")
        .arg(script(&commands, &ports));
    let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    // curl prints headers as they came, with carriage returns.
    let printed = printed.replace('\r', "");
    let outputs = Vec::from_iter(printed.split_terminator(SEPARATOR));
    assert_eq!(outputs.len(), commands.len(), "{printed}");
    for ((command, expected), actual) in commands.iter().zip(outputs) {
        assert!(
            fits(expected.trim_end(), actual.trim_end()),
            "$ {command}\n{actual}\nis not\n{expected}"
        );
    }
}

#[test]
#[ignore = "needs bash, curl and python3"]
fn guarding_a_service() {
    play("4-guard-a-service");
}

#[test]
#[ignore = "needs bash"]
fn moving_from_spring() {
    play("5-move-from-spring");
}

#[test]
#[ignore = "needs bash and openssl"]
fn going_to_production() {
    play("6-go-to-production");
}

#[test]
#[ignore = "needs bash and curl"]
fn troubleshooting() {
    play("7-troubleshooting");
}
