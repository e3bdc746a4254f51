use super::*;

#[test]
fn a_timeout_is_written_in_the_finest_unit_that_fits() {
    for (sent, left) in [
        ("300m", Some("50000000n")),
        ("1S", Some("750000u")),
        ("2M", Some("119750m")),
        ("99999999H", Some("99999998H")),
        ("250000u", Some("0n")),
        ("soon", None),
        ("100000000m", None),
    ] {
        let headers = HeaderMap::from_iter([(TIMEOUT, HeaderValue::from_static(sent))]);
        let shortened = timeout(&headers).map(|it| format_timeout(it - Duration::from_millis(250)));
        assert_eq!(shortened, left.map(HeaderValue::from_static), "{sent}");
    }
}
