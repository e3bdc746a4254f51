use breakerbox::{Settings, Window};
use breakerbox_config::Severity::{Error, Warning};

use crate::support::*;

fn expected() -> Settings {
    Settings::default()
        .with_min_requests(4)
        .with_cooldown(secs(9))
}

#[test]
fn yaml_spellings_agree() {
    for text in [
        "breakerbox:\n  breakers:\n    a:\n      min-requests: 4\n      cooldown: 9s",
        "breakerbox.breakers:\n  a.minRequests: 4\n  a:\n    COOLDOWN: '9s'",
        "breakerbox.breakers[a]: {min_requests: \"4\", cooldown: 9000}",
        r#"{"breakerbox": {"breakers": {"a": {"minrequests": 4.0, "cooldown": "PT9S"}}}}"#,
        "x: &x {min-requests: 4, cooldown: 1s}\nbreakerbox.breakers.a: {<<: *x, cooldown: 9s}",
        "x: &x {minRequests: 4}\ny: &y {minRequests: 1, cooldown: 9s}\nbreakerbox.breakers.a: {<<: [*x, *y]}",
        "breakerbox.breakers.a: {min-requests: 4, cooldown: 9s, window: ~, threshold: }",
        "---\nbreakerbox.breakers.a: {min-requests: 4, cooldown: 1s}\n---\n---\nbreakerbox.breakers.a.cooldown: 9s\n",
    ] {
        assert_eq!(settings(yaml(text)), expected(), "{text}");
    }
}

#[test]
fn what_works_in_a_spring_project_does_not_stop_a_file() {
    for other in [
        "info.version: @project.version@",
        "info.tags:\n- @first@\n- @second@-SNAPSHOT",
        "title: \"shop\"# no space before this",
        "a: ['#{b}'#é\n  ,#c\n  d#e]#f\ng: |#h\n  #i",
        "cors:\n  [/**]:\n    origins: any",
        "image: {{ image }}",
        "spring.datasource.password: ${UNSET}",
    ] {
        let text = format!("{other}\nbreakerbox.breakers.a: {{min-requests: 4, cooldown: 9s}}");
        assert_eq!(settings(yaml(&text)), expected(), "{text}");
    }
    let used = yaml("breakerbox.breakers.a.cooldown: @wait@");
    assert_problems(&used, &[(Error, 1, "${wait} is not set")]);
}

#[test]
fn comments_without_a_blank_have_no_limit_and_change_no_value() {
    let others = lines(5_000, |n| format!("k{n}: 'v'# note"));
    let config = clean(yaml(
        &(others + "breakerbox.breakers: {\"a'#b\": , c#d: }#e"),
    ));
    assert_eq!(Vec::from_iter(config.breakers.keys()), ["a'#b", "c#d"]);
}

#[test]
fn properties_spellings_agree() {
    for rest in [
        "=9s",
        " = 9s  ",
        ":9s",
        "\t9s",
        "=9\\\n   s",
        "=\\u0039s",
        "=\\9s",
        "=1s\nbreakerbox.breakers.a.cooldown=9s",
        "=1s\n#---\nbreakerbox.breakers[a].cooldown=9s",
        "=9s\n! a comment \\\n  # and another",
    ] {
        let text =
            format!("breakerbox.breakers.a.min-requests=4\nbreakerbox.breakers.a.cooldown{rest}");
        assert_eq!(settings(properties(&text)), expected(), "{text}");
    }
}

#[test]
fn properties_escapes_make_names() {
    let config = clean(properties(
        "breakerbox.breakers.a\\:b\\ \\uD83D\\uDE00.min-requests=4",
    ));
    assert!(config.breakers.contains_key("a:b 😀"));
}

#[test]
fn durations() {
    let cooldown = |text| yaml(&format!("breakerbox.breakers.a.cooldown: {text}"));
    for (text, millis) in [
        ("250", 250),
        ("10_000", 10_000),
        ("250ms", 250),
        ("250MS", 250),
        ("2000000ns", 2),
        ("3000us", 3),
        ("1.5s", 1_500),
        ("10 s", 10_000),
        ("5M", 300_000),
        ("1m30s", 90_000),
        ("1h", 3_600_000),
        ("1d", 86_400_000),
        ("PT0.5S", 500),
        ("pt1m", 60_000),
        ("P1D", 86_400_000),
    ] {
        assert_eq!(
            settings(cooldown(text)).cooldown().base(),
            ms(millis),
            "{text}"
        );
    }
    for text in [
        "soon",
        "-1s",
        "-5",
        "1.5",
        "1,500ms",
        "1.000",
        "1y",
        "99999999999999999999",
    ] {
        assert_problems(&cooldown(text), &[(Error, 1, "is not a duration")]);
    }
    assert_problems(&cooldown("0"), &[(Error, 1, "above zero")]);
    assert_problems(
        &cooldown("30"),
        &[(Warning, 1, "write 30s if seconds are meant")],
    );
}

#[test]
fn yaml_errors_have_their_line_and_mend() {
    for (text, line, mend) in [
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: 1\nb: \"\\d\"", 2, "single quotes"),
        ("```yaml\na: 1\n```", 1, "Markdown"),
        ("a: *", 1, "quote a value"),
        ("a: 1\nb: [${B}]", 2, "quote a ${placeholder}"),
        ("a: 1\nb: 2\na: 3", 3, "on line 1 already"),
        ("a:\n\u{a0}\u{a0}b: 1", 2, "non-breaking"),
        ("a: 1\nb\u{ff1a}2\nc: 3", 2, "full-width colon"),
        ("a: &a [*a]", 1, "inside its own anchor"),
        ("a: {<<: 1}", 1, "takes a map"),
        ("a.b=1\nc.d=2", 1, "end the file's name in .properties"),
    ] {
        assert_problems(&yaml(text), &[(Error, line, mend)]);
    }
}

#[test]
fn properties_errors_have_their_line_and_mend() {
    assert_problems(
        &properties("breakerbox.breakers.a.cooldown=\"5s\""),
        &[(Error, 1, "the quotes are part of the value")],
    );
    let config =
        properties("x=1\\\n2\npath=C:\\users\nbreakerbox.breakers.a.min-requests=4 # four");
    assert_problems(
        &config,
        &[
            (Error, 3, "four hex digits"),
            (Error, 4, "a line of its own"),
        ],
    );
}

#[test]
fn all_problems_come_at_once_beside_what_could_be_resolved() {
    let config = yaml(
        "breakerbox:
  breakers:
    a:
      threshold: 50
      cooldwn: 1s
      window: 7 calls
  brakers: {b: {}}
resilence4j.x: 1
eureka.client.enabled: maybe",
    );
    assert_problems(
        &config,
        &[
            (
                Error,
                4,
                "breakerbox.breakers.a.threshold: \"50\" is not a rate",
            ),
            (Error, 5, "nearest known key is cooldown"),
            (Error, 7, "nearest known key is breakers"),
            (Warning, 8, "nearest known key is resilience4j"),
        ],
    );
    assert!(config.problems.is_sorted_by_key(|problem| problem.line));
    assert_eq!(
        config.breakers["a"].settings.window(),
        Some(Window::count(7))
    );
}

#[test]
fn a_problem_is_one_short_line() {
    let config = yaml(&format!(
        "breakerbox.breakers.a.window: \"x\\ny\\e{}\"",
        "z".repeat(9_000)
    ));
    let line = config.problems[0].to_string();
    assert!(
        line.starts_with("app.yml:1: error: breakerbox.breakers.a.window: \"x\\ny\\u{1b}z"),
        "{line}"
    );
    assert!(line.len() < 300);
}
