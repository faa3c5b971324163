//! What instructions do. Each row is: bytes, text, atomic, spills, floating-point operations.

use coretally_model::Isa;
use coretally_model::views::Effects;
use coretally_trace::DECODER;

fn check(isa: Isa, bytes: &[u8], text: &str, (atomic, spills, flops): (bool, u8, u8)) {
    assert_eq!((DECODER.text)(isa, 0x1000, bytes).as_deref(), Some(text));
    assert_eq!(
        (DECODER.effects)(isa, bytes),
        Some(Effects {
            atomic,
            spills,
            flops
        }),
        "{text}"
    );
}

#[test]
fn x86_64() {
    let check = |bytes: &[u8], text, effects| check(Isa::X86_64, bytes, text, effects);
    check(b"\xf0\x0f\xb1\x17", "lock cmpxchg [rdi], edx", (true, 0, 0));
    check(b"\x87\x07", "xchg [rdi], eax", (true, 0, 0));
    check(b"\x87\xd8", "xchg eax, ebx", (false, 0, 0));
    check(b"\x48\x89\x44\x24\x08", "mov [rsp+0x8], rax", (false, 1, 0));
    check(
        b"\xf2\x0f\x11\x45\xf8",
        "movsd [rbp-0x8], xmm0",
        (false, 1, 0),
    );
    check(b"\x48\x89\x45\x08", "mov [rbp+0x8], rax", (false, 0, 0));
    check(b"\x48\x8b\x44\x24\x08", "mov rax, [rsp+0x8]", (false, 0, 0));
    check(b"\xf2\x0f\x5e\xc1", "divsd xmm0, xmm1", (false, 0, 1));
    check(
        b"\xc5\xf4\x58\xc2",
        "vaddps ymm0, ymm1, ymm2",
        (false, 0, 8),
    );
    check(
        b"\x62\xf2\xf5\x48\xb8\xc2",
        "vfmadd231pd zmm0, zmm1, zmm2",
        (false, 0, 16),
    );
    check(b"\x66\x0f\x38\x3d\xc1", "pmaxsd xmm0, xmm1", (false, 0, 0));
    check(b"\xd9\xfa", "fsqrt", (false, 0, 1));
    assert_eq!((DECODER.effects)(Isa::X86_64, b"\x0f"), None);
}

#[test]
fn aarch64() {
    let check = |word: u32, text, effects| check(Isa::Aarch64, &word.to_le_bytes(), text, effects);
    check(0xa9bf7bfd, "stp x29, x30, [sp, #-0x10]!", (false, 2, 0));
    check(0xf90007e0, "str x0, [sp, #0x8]", (false, 1, 0));
    check(0xf90007ff, "str xzr, [sp, #0x8]", (false, 0, 0));
    check(0xf9000420, "str x0, [x1, #0x8]", (false, 0, 0));
    check(0xb8e00020, "ldaddal w0, w0, [x1]", (true, 0, 0));
    check(0x8802fc20, "stlxr w2, w0, [x1]", (true, 0, 0));
    check(0x1e622820, "fadd d0, d1, d2", (false, 0, 1));
    check(0x4e22cc20, "fmla v0.4s, v1.4s, v2.4s", (false, 0, 8));
}

#[test]
fn any_bytes_decode_or_are_unknown() {
    for isa in [Isa::X86_64, Isa::Aarch64] {
        let mut known = 0;
        for step in 0..50_000u128 {
            let bytes = step
                .wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
                .to_be_bytes();
            let bytes = &bytes[..if isa == Isa::Aarch64 { 4 } else { 15 }];
            let text = (DECODER.text)(isa, u64::MAX, bytes);
            assert_eq!(text.is_some(), (DECODER.effects)(isa, bytes).is_some());
            known += usize::from(text.is_some());
        }
        assert!(known > 10_000);
    }
}
