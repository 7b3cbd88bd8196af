//! Classifies IP addresses, following the IANA special-purpose address registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const NON_PUBLIC_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),        // "this network", which reaches the host itself
    ([10, 0, 0, 0], 8),       // private
    ([100, 64, 0, 0], 10),    // carrier-grade NAT, VPN meshes, some clouds' metadata
    ([127, 0, 0, 0], 8),      // loopback
    ([168, 63, 129, 16], 32), // Azure's host agent: a public number, served locally
    ([169, 254, 0, 0], 16),   // link-local, most clouds' metadata
    ([172, 16, 0, 0], 12),    // private
    ([192, 0, 0, 0], 24),     // protocol assignments
    ([192, 0, 2, 0], 24),     // documentation
    ([192, 88, 99, 0], 24),   // 6to4 relays
    ([192, 168, 0, 0], 16),   // private
    ([198, 18, 0, 0], 15),    // benchmarking
    ([198, 51, 100, 0], 24),  // documentation
    ([203, 0, 113, 0], 24),   // documentation
    ([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

/// Whether `address` is anything but a public unicast address.
pub fn is_non_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => NON_PUBLIC_V4.iter().any(|&(network, bits)| {
            (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= bits
        }),
        IpAddr::V6(address) => match extract_ipv4(address) {
            Some(inner) => is_non_public(inner.into()),
            None => match address.segments() {
                // Protocol assignments (Teredo among them), and documentation.
                [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => true,
                [first, ..] => !(0x2000..0x4000).contains(&first),
            },
        },
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn extract_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low))),
        _ => None,
    }
}

/// Returns true if `address` is in an RFC 1918 or IPv6 unique-local range. Unlike [`is_non_public`], this
/// excludes loopback and link-local addresses.
pub fn is_private_network(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

/// Returns true if `host` is a loopback address, `localhost` or a subdomain of it.
pub fn is_loopback_host(host: &url::Host<&str>) -> bool {
    match host {
        url::Host::Domain(name) => *name == "localhost" || name.ends_with(".localhost"),
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => address.is_loopback(),
    }
}
