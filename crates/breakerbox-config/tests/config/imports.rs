//! Files that name further files.

use std::fs;
use std::path::Path;

use breakerbox_config::Severity::{Error, Warning};
use breakerbox_config::{Config, Loader};
use breakerbox_gateway::GatewayConfig;
use tempfile::TempDir;

use crate::support::*;

const ROUTE: &str = "breakerbox.routes: [{uri: 'no://op'}]";

/// A folder with these files, in which `DIR` stands for the folder.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("DIR", folder.path().to_str().unwrap())).unwrap();
    }
    folder
}

fn app(folder: &TempDir) -> Loader {
    loader().file(folder.path().join("app.yml"))
}

fn importing(locations: &str) -> String {
    format!("spring.config.import: '{locations}'\n")
}

/// Sets the breaker `a` apart by a number.
fn number(number: u32) -> String {
    format!("breakerbox.breakers.a.min-requests: {number}\n")
}

#[track_caller]
fn winner(loader: Loader) -> u32 {
    settings(loader.load()).min_requests()
}

/// Asserts that each of `rising` beats all before it. In `files`, `<NAME>` is where it has its say.
#[track_caller]
fn assert_precedence(files: &[(&str, &str)], rising: &[&str], loader: impl Fn(&TempDir) -> Loader) {
    for last in 1..=rising.len() {
        let fill = |text: &str| {
            (1..)
                .zip(rising)
                .fold(text.to_owned(), |text, (rank, name)| {
                    let line = if rank <= last {
                        number(rank as u32)
                    } else {
                        "other: 1\n".into()
                    };
                    text.replace(&format!("<{name}>"), &line)
                })
        };
        let texts = Vec::from_iter(files.iter().map(|(_, text)| fill(text)));
        let files = Vec::from_iter(
            files
                .iter()
                .zip(&texts)
                .map(|((name, _), text)| (*name, &**text)),
        );
        assert_eq!(
            winner(loader(&folder(&files))),
            last as u32,
            "{}",
            rising[last - 1]
        );
    }
}

#[test]
fn an_import_beats_its_document_and_yields_to_what_follows_that() {
    assert_precedence(
        &[
            (
                "app.yml",
                "spring.config.import: [sub/a.yml, b.properties]\n<app>---\n<next>",
            ),
            ("sub/a.yml", "spring.config.import: deep.yml\n<a>"),
            ("sub/deep.yml", "<deep>"),
            ("b.properties", "<b>"),
            ("sub/a-prod.yml", "<a-prod>"),
            ("b-prod.properties", "<b-prod>"),
            (
                "app-prod.yml",
                "spring.config.import: late.yml, later.yml\n<app-prod>",
            ),
            ("late.yml", "<late>"),
            ("late-prod.yml", "<late-prod>"),
            ("later.yml", "<later>"),
            ("overlay.yml", "<overlay>"),
            ("location.yml", "<location>"),
            ("import.yml", "<import>"),
        ],
        &[
            "app",
            "a",
            "deep",
            "b",
            "a-prod",
            "b-prod",
            "next",
            "app-prod",
            "late",
            "late-prod",
            "later",
            "overlay",
            "location",
            "import",
        ],
        |folder| {
            let path = |name| folder.path().join(name).display().to_string();
            app(folder)
                .file(path("overlay.yml"))
                .profile("prod")
                .environment([
                    ("SPRING_CONFIG_IMPORT", path("import.yml")),
                    ("SPRING_CONFIG_ADDITIONAL_LOCATION", path("location.yml")),
                ])
        },
    );
}

#[test]
fn a_semicolon_makes_locations_one_group_for_profiles() {
    for (locations, rising) in [
        ("a.yml,b.yml", ["a-p", "a-q", "b-p", "b-q"]),
        ("a.yml;b.yml", ["a-p", "b-p", "a-q", "b-q"]),
    ] {
        let files = [
            ("app.yml", &*importing(locations)),
            ("a.yml", ""),
            ("b.yml", ""),
            ("a-p.yml", "<a-p>"),
            ("a-q.yml", "<a-q>"),
            ("b-p.yml", "<b-p>"),
            ("b-q.yml", "<b-q>"),
        ];
        assert_precedence(&files, &rising, |folder| app(folder).profile("p,q"));
    }
}

#[test]
fn every_way_to_name_a_file_finds_it() {
    for (location, file) in [
        ("x.yml", "sub/x.yml"),
        ("optional:./x.YAML", "sub/x.YAML"),
        ("../x.yml", "x.yml"),
        ("optional: file: DIR/x.yml", "x.yml"),
        ("DIR/x.yml", "x.yml"),
        ("file:DIR/x.yml", "x.yml"),
        ("optional:file://DIR/x.yml", "x.yml"),
        ("classpath:x.yml", "x.yml"),
        ("classpath:/more/x.properties", "more/x.properties"),
        (".env[.properties]", "sub/.env"),
        ("optional:x[.yaml]", "sub/x-default"),
        ("more/", "sub/more/application.yml"),
        ("more/", "sub/more/application-default.properties"),
        ("more/*/", "sub/more/one/application.yaml"),
        ("more/*/x.yml", "sub/more/one/x.yml"),
        ("${name}.yml, ${UNSET:}", "sub/x.yml"),
    ] {
        let folder = folder(&[
            ("app.yml", "name: x\nspring.config.import: sub/a.yml"),
            ("sub/a.yml", &importing(location)),
            (file, &number(7)),
        ]);
        let config = app(&folder).load();
        assert_eq!(config.files.len(), 3, "{location}: {:?}", config.problems);
        assert_eq!(settings(config).min_requests(), 7);
    }
}

#[test]
fn the_prefix_file_starts_from_the_working_directory() {
    let found = folder(&[("app.yml", &importing("file:tests/config/samples/shop.yml"))]);
    assert_eq!(
        app(&found).load().files[1],
        Path::new("tests/config/samples/shop.yml")
    );

    let beside = folder(&[
        ("app.yml", &importing("optional:file:./x.yml")),
        ("x.yml", ROUTE),
    ]);
    assert_problems(&app(&beside).load(), &[(Warning, 1, "is beside this file")]);
    clean(app(&beside).file(beside.path().join("x.yml")).load());
}

#[test]
fn a_file_is_read_once_and_a_named_one_keeps_its_place() {
    let files = [
        (
            "app.yml",
            "spring.config.import: shared.yml, a.yml, overlay.yml, b.yml\n<app>",
        ),
        (
            "a.yml",
            "spring.config.import: ./b.yml, app.yml, a.yml\n<a>",
        ),
        ("b.yml", "spring.config.import: a.yml, shared.yml\n<b>"),
        ("shared.yml", "<shared>"),
        ("overlay.yml", "<overlay>"),
    ];
    let loader = |folder: &TempDir| {
        let loader = app(folder).file(folder.path().join("overlay.yml"));
        assert_eq!(loader.load().files.len(), files.len());
        loader
    };
    assert_precedence(&files, &["app", "shared", "a", "b", "overlay"], loader);
}

#[test]
fn imports_set_profiles_and_profiles_gate_imports() {
    let folder = folder(&[
        (
            "app.yml",
            "spring.config.import: choice.yml
---
spring.config: {activate.on-profile: prod, import: prod.yml}
---
spring.config: {activate.on-profile: test, import: 'configserver:'}",
        ),
        ("choice.yml", "spring.profiles.active: prod"),
        (
            "prod.yml",
            &format!("{}---\nspring.profiles: test\n{}", number(1), number(2)),
        ),
    ]);
    assert_eq!(winner(app(&folder)), 1);
    let other = app(&folder).profile("test").load();
    assert_problems(&other, &[(Warning, 5, "\"configserver:\" is not followed")]);
}

#[test]
fn a_placeholder_in_an_import_gets_the_winning_value() {
    let folder = folder(&[
        (
            "app.yml",
            "name: low\nspring.config.import: a.yml\n---\nname: high",
        ),
        ("a.yml", "name: middle\nspring.config.import: ${name}.yml"),
        ("high.yml", &number(3)),
    ]);
    assert_eq!(winner(app(&folder)), 3);
}

#[test]
fn a_config_tree_has_a_file_for_each_key() {
    let folder = folder(&[
        (
            "app.yml",
            &(importing("configtree:DIR/mounts/*/")
                + ROUTE
                + "\nbreakerbox.admin: {listen: 1, token: '${token}'}"),
        ),
        ("mounts/one/breakerbox.breakers/a/min-requests", "4\n"),
        ("mounts/one/..data/breakerbox.oops", "1"),
        ("mounts/two/token", "a${b}\r\n"),
        ("mounts/two/keystore", "\0"),
    ]);
    let config = app(&folder).load_gateway::<GatewayConfig>();
    assert_eq!(config.admin.unwrap().token.unwrap().expose(), "a${b}");
    assert_eq!(settings(config.base).min_requests(), 4);
}

#[test]
fn an_import_that_is_not_followed_stops_a_gateway_until_it_is_ignored() {
    for (location, part) in [
        ("absent.yml", "put optional: before it"),
        ("absent/", "does not exist"),
        ("absent/*/", "does not exist"),
        ("configtree:DIR/absent/", "does not exist"),
        ("optional:classpath:absent.yml", "archives are not searched"),
        ("optional:sub", "end a folder's name with /"),
        ("optional:sub/x.xml", "no known extension"),
        ("optional:sub/*.yml", "a * may only"),
        ("optional:*/*/", "a * may only"),
        (
            "optional:configserver:http://a:hunter2@b",
            "\"configserver:\" is not",
        ),
        ("optional:vault://hunter2", "\"vault:\" is not"),
        ("consul:", "\"consul:\" is not"),
        ("${UNSET}", "${UNSET} is not set"),
        ("optional:a.yml # routes", "a comment"),
        ("optional:\"a.yml\"", "quotes"),
    ] {
        let folder = folder(&[("app.yml", &importing(location)), ("sub/x.xml", "")]);
        assert_problems(&app(&folder).load(), &[(Warning, 1, part)]);
        let gateway = app(&folder).text("routes.yml", ROUTE);
        let config = gateway.load_gateway::<GatewayConfig>().base;
        assert_problems(&config, &[(Error, 1, part)]);
        assert!(!format!("{config:?}").contains("hunter2"));
        let ignoring = gateway.text("o.yml", "breakerbox.ignore-settings: spring.config.import");
        match location.starts_with("absent") || location.starts_with("configtree:") {
            true => assert_problems(
                &ignoring.load_gateway::<GatewayConfig>().base,
                &[(Error, 1, part)],
            ),
            false => drop(clean(ignoring.load_gateway::<GatewayConfig>().base)),
        }
    }
    let absent =
        "optional:a.yml, optional:b/, optional:b/*/, optional:file:.c, optional:configtree:d/";
    let folder = folder(&[("app.yml", &(importing(absent) + ROUTE))]);
    clean(app(&folder).load_gateway::<GatewayConfig>().base);
}

#[test]
fn a_location_that_yaml_takes_for_a_key_is_not_passed_over() {
    for item in ["optional:configserver:", "optional: a.yml"] {
        let text = format!("{ROUTE}\nspring.config.import:\n- {item}");
        let config = loader()
            .text("app.yml", text)
            .load_gateway::<GatewayConfig>();
        assert_problems(&config.base, &[(Error, 3, "quote the location")]);
    }
}

#[test]
fn an_imported_files_problems_are_its_own_even_if_it_is_optional() {
    let folder = folder(&[
        ("app.yml", &(importing("optional:a.yml, b.yml") + ROUTE)),
        ("a.yml", "a:\n\tb: 2"),
        ("b.yml", "\n\nokta.oauth2.issuer: a"),
    ]);
    let config = app(&folder).load_gateway::<GatewayConfig>().base;
    assert_problems(&config, &[(Error, 2, "not valid YAML"), (Error, 3, "okta")]);
    let mut files = Vec::from_iter(config.problems.iter().map(|it| Path::new(&it.file)));
    files.sort();
    assert_eq!(
        files,
        ["a.yml", "b.yml"].map(|name| folder.path().join(name))
    );
}

#[track_caller]
fn assert_limit(limit: usize, refusal: &str, load: impl Fn(usize) -> Config) {
    clean(load(limit));
    assert_problems(&load(limit + 1), &[(Error, 1, refusal)]);
}

#[test]
fn imports_have_limits() {
    assert_limit(16, "limit of 16", |depth| {
        let folder = folder(&[("app.yml", &importing("1.yml"))]);
        for n in 1..=depth {
            let next = importing(&format!("optional:{}.yml", n + 1));
            fs::write(folder.path().join(format!("{n}.yml")), next).unwrap();
        }
        app(&folder).load()
    });
    assert_limit(250_000, "250000 values", |values| {
        let [a, b] = [1_000, values - 1_000].map(|values| "k\n".repeat(values));
        let main = importing("a.properties, b.properties");
        app(&folder(&[
            ("app.yml", &main),
            ("a.properties", &a),
            ("b.properties", &b),
        ]))
        .load()
    });
    let many = importing(&"optional:a.yml,".repeat(5_001));
    assert_problems(
        &app(&folder(&[("app.yml", &many)])).load(),
        &[(Error, 1, "5000 paths")],
    );
}

#[cfg(unix)]
#[test]
fn a_tree_that_holds_itself_is_refused() {
    let folder = folder(&[
        ("app.yml", &importing("configtree:DIR/tree/")),
        ("tree/a", "1"),
    ]);
    for name in ["tree/x", "tree/y"] {
        std::os::unix::fs::symlink(".", folder.path().join(name)).unwrap();
    }
    assert!(
        app(&folder)
            .load()
            .problems
            .iter()
            .any(|it| it.message.contains("5000 paths"))
    );
}

#[test]
fn the_profiles_that_files_include_add_up() {
    let loader = crate::support::loader()
        .text("a.yml", "spring.profiles.include: [secure, eu]")
        .text("b.yml", "spring.profiles.include: metrics");
    assert_eq!(loader.load().profiles, ["secure", "eu", "metrics"]);
}
