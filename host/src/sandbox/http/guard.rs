//! Decides which addresses are on the public internet. A wildcard origin may reach only those.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    [
        "0.0.0.0/8",       // This host.
        "10.0.0.0/8",      // Private.
        "100.64.0.0/10",   // Shared by a carrier.
        "127.0.0.0/8",     // Loopback.
        "169.254.0.0/16",  // Link-local.
        "172.16.0.0/12",   // Private.
        "192.0.0.0/24",    // Protocol assignments.
        "192.0.2.0/24",    // Documentation.
        "192.168.0.0/16",  // Private.
        "198.18.0.0/15",   // Benchmarks.
        "198.51.100.0/24", // Documentation.
        "203.0.113.0/24",  // Documentation.
        "224.0.0.0/3",     // Multicast, reserved and broadcast.
        "::/3",            // These three are all of IPv6 outside global unicast:
        "4000::/2",        // loopback, unique local, link-local, multicast
        "8000::/1",        // and what is not assigned.
        "2001::/23",       // Protocol assignments, among them Teredo.
        "2001:db8::/32",   // Documentation.
    ]
    .map(|network| network.parse().expect("a network"))
    .into()
});

pub fn is_public(address: IpAddr) -> bool {
    let address = carried_ipv4(address).map_or(address, IpAddr::V4);
    !NOT_PUBLIC.iter().any(|network| network.contains(&address))
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address stands for.
fn carried_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
#[test]
fn only_public_addresses_pass_in_any_form() {
    let closed = "0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.254 10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 \
                  192.168.1.1 169.254.0.1 100.64.0.0 100.127.255.255 224.0.0.1 255.255.255.255";
    let open = "1.0.0.0 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 \
                169.255.0.0 192.169.0.0 223.255.255.255";
    for (addresses, expected) in [(closed, false), (open, true)] {
        for text in addresses.split_whitespace() {
            let bits = text.parse::<Ipv4Addr>().unwrap().to_bits();
            let six_to_four = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
            for form in [text.into(), format!("::ffff:{text}"), format!("64:ff9b::{text}"), six_to_four] {
                assert_eq!(is_public(form.parse().unwrap()), expected, "{form}");
            }
        }
    }
    for text in
        ":: ::1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 2001::1".split(' ')
    {
        assert!(!is_public(text.parse().unwrap()), "{text}");
    }
    assert!(is_public("2a00::1".parse().unwrap()));
}
