use a2a_sidecar::store::RedisAddress;

#[test]
fn an_address_is_printed_without_its_password() {
    for (url, shown) in [
        ("redis://:hunter2@cache", "redis://cache:6379/0"),
        ("valkey://user:hun@ter%2F2@cache:7000/3", "redis://cache:7000/3"),
        ("rediss://user:hunter2@cache", "rediss://cache:6379/0"),
    ] {
        let address = RedisAddress::parse(url, "".as_ref()).unwrap();
        assert_eq!(format!("{address} {address:?}"), format!("{shown} {shown}"));
    }
}

#[test]
fn a_mistake_is_named_without_the_password() {
    for (url, advice) in [
        ("redis://:hunter/2@cache", "percent-encoded"),
        ("redis://user:1#hunter@cache", "percent-encoded"),
        ("redis://user:1?hunter@cache", "percent-encoded"),
        ("redis://user:1/hunter@cache", "percent-encoded"),
        ("redis://:hunter@cache?ca=ca.pem", "rediss://"),
        ("rediss://:hunter@cache?cert=cert.pem", "both of cert and key"),
        ("rediss://:hunter@cache?ca=missing.pem", "cannot read missing.pem"),
    ] {
        let error = RedisAddress::parse(url, "".as_ref()).unwrap_err();
        assert!(error.contains(advice) && !error.contains("hunter"), "{url}: {error}");
    }
}
