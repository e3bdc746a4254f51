use breakerbox_config::Config;
use breakerbox_config::Severity::Error;

use crate::support::*;

fn min_requests(value: &str) -> Config {
    let keys = "shop.min-calls=7\nshop.both=8\nname=FIVE\nloop=${pool}\npool=${loop}";
    loader()
        .environment([
            ("FIVE", "5"),
            ("SHOP_BOTH", "6"),
            ("DB_PASSWORD", "hunter2"),
            ("RAW", "${FIVE}"),
        ])
        .text(
            "app.properties",
            format!("breakerbox.breakers.a.min-requests={value}\n{keys}"),
        )
        .load()
}

#[test]
fn placeholders_read_the_environment_then_the_files_then_their_default() {
    for (value, expected) in [
        ("${FIVE}", 5),
        ("${FIVE:9}", 5),
        ("${shop.minCalls}", 7),
        ("${shop.both}", 6),
        ("${UNSET:9}", 9),
        ("${UNSET:${ALSO:${FIVE}}}", 5),
        ("${${name}}", 5),
        ("1${FIVE}${UNSET:}0", 150),
        ("${UNSET:}", 10),
    ] {
        assert_eq!(
            settings(min_requests(value)).min_requests(),
            expected,
            "{value}"
        );
    }
}

#[test]
fn placeholder_errors_say_what_to_do() {
    for (value, part) in [
        (
            "${shop.max-calls}",
            "set the environment variable SHOP_MAX_CALLS",
        ),
        ("${loop}", "refers back to itself"),
        ("${FIVE", "never closed"),
        ("${UNSET:a:b}", "\"a:b\""),
        ("\\\\${FIVE}", "\"${FIVE}\""),
        ("${RAW}", "\"${FIVE}\""),
        ("${DB_PASSWORD}", "the value (hidden) is not allowed"),
    ] {
        assert_problems(&min_requests(value), &[(Error, 1, part)]);
    }
}
