// What each step does: the one statement of it, for the interpreter and for translated code.
//
// Whoever includes this defines the three kinds of step, so it has no guard. An expression sees the
// QPU `q`, the vectors `a`, `b` and `c`, the constant `n` and its instruction's `index`.
//   VALUE   gives the vector that the step writes.
//   EFFECT  writes none.
//   WAIT    gives false, having done nothing, if the QPU must wait. It leads its instruction.

VALUE(move, a)
VALUE(constant, n)
VALUE(signed_lanes, lane_field(n, 0) - 2 * lane_field(n, 1))
VALUE(unsigned_lanes, lane_field(n, 0) + 2 * lane_field(n, 1))
VALUE(link, q->code_address + n)

// stretches.py writes these three out, so as to test many results for NaNs at once.
VALUE(fadd, HOST_OR(exact_fadd, (fvec)a + (fvec)b))
VALUE(fsub, HOST_OR(exact_fsub, (fvec)a - (fvec)b))
VALUE(fmul, HOST_OR(exact_fmul, (fvec)a * (fvec)b))
VALUE(fmin, choose(float_rank(a) > float_rank(b), b, a))
VALUE(fmax, choose(float_rank(a) > float_rank(b), a, b))
VALUE(fminabs, MIN(a & ~SIGN, b & ~SIGN))
VALUE(fmaxabs, MAX(a & ~SIGN, b & ~SIGN))
VALUE(ftoi, float_to_int(a))
VALUE(itof, (vec)AS_FLOAT(a ^ opaque_zero))
VALUE(add, a + b)
VALUE(sub, a - b)
VALUE(shr, a >> (b & 31))
VALUE(asr, (vec)((ivec)a >> (ivec)(b & 31)))
VALUE(ror, a >> (b & 31) | a << (-b & 31))
VALUE(shl, a << (b & 31))
VALUE(min, (vec)MIN((ivec)a, (ivec)b))
VALUE(max, (vec)MAX((ivec)a, (ivec)b))
VALUE(and, a & b)
VALUE(or, a | b)
VALUE(xor, a ^ b)
VALUE(not, ~a)
VALUE(clz, __builtin_elementwise_clzg(a, (vec)32))
VALUE(mul24, (a & 0xFFFFFF) * (b & 0xFFFFFF))
VALUE(v8muld, scale_low_bytes(a, b) | scale_low_bytes(a >> 8, b >> 8) << 8)
VALUE(v8min, (vec)MIN(as_bytes(a), as_bytes(b)))
VALUE(v8max, (vec)MAX(as_bytes(a), as_bytes(b)))
VALUE(v8adds, (vec)ADD_SATURATED(as_bytes(a), as_bytes(b)))
VALUE(v8subs, (vec)SUB_SATURATED(as_bytes(a), as_bytes(b)))

// The carry flag of an operation on `a` and `b` whose result is `c`.
VALUE(carry_fadd, (vec)((ivec)c > 0))
VALUE(carry_fmax, (vec)(float_rank(a) > float_rank(b)))
VALUE(carry_fmaxabs, (vec)((a & ~SIGN) > (b & ~SIGN)))
VALUE(carry_add, (vec)(c < a))
VALUE(carry_sub, (vec)(a < b))
VALUE(carry_shr, -((a << 1) >> (b & 31) & 1))
VALUE(carry_shl, -((a >> 1) >> (~b & 31) & 1))
VALUE(carry_max, (vec)((ivec)a > (ivec)b))
VALUE(carry_mul24, (vec)mul24_carries(a, b))

// `a` in the lanes where the flags `c` say so, and `b` in the others.
VALUE(where_zero, choose(c == 0, a, b))
VALUE(where_negative, choose((ivec)c < 0, a, b))

// A rotation is by `n` plus lane 0 of `b`.
VALUE(rotate, rotate(a, n + b[0]))
VALUE(rotate_quads, rotate_quads(a, n + b[0]))
VALUE(lane_zero, a[0])
VALUE(quad_leaders, quad_leaders(a))

// `n` is the mode of the pack or unpack.
VALUE(unpack_integer, unpack(n, false, a))
VALUE(unpack_float, unpack(n, true, a))
VALUE(add_saturated, (vec)ADD_SATURATED((ivec)a, (ivec)b))
VALUE(sub_saturated, (vec)SUB_SATURATED((ivec)a, (ivec)b))
VALUE(clamp, clamp_for_pack(n, a))
VALUE(float_to_half, float_to_half(a))
VALUE(float_to_byte, float_to_byte(a))
VALUE(place, place(n, a, b))

VALUE(recip, roughly((vec)(1.0f / (fvec)as_result(without_nan(a)))))
VALUE(rsqrt, roughly((vec)(1.0f / __builtin_elementwise_sqrt((fvec)magnitude_of(a)))))
VALUE(exp2, roughly(rough_exp2((vec)as_operand(a))))
VALUE(log2, rough_log2(magnitude_of(a)))

VALUE(read_uniform, q->services.next_uniform(q, index))
VALUE(read_vpm, read_vpm(q, index))
VALUE(pop_load, pop_load(q, index, n))
EFFECT(request_load, q->services.request_load(q, index, n, a))
EFFECT(move_uniforms, count_lines(q, index, q->uniforms = a[0], 1))
EFFECT(write_vpm, write_vpm(q, index, a))
EFFECT(set_up_reading, set_up_reading(q, index, a[0]))
EFFECT(set_up_writing, set_up_writing(q, index, a[0]))
EFFECT(dma_load, q->services.dma_load(q, index, a[0]))
EFFECT(dma_store, q->services.dma_store(q, index, a[0]))
EFFECT(release_mutex, release_mutex(q, index))
EFFECT(illegal, fail(q, index, Fault_ILLEGAL, 0))
WAIT(acquire_mutex, acquire_mutex(q))
WAIT(move_semaphore, q->services.move_semaphore(q->launch, n))

#undef VALUE
#undef EFFECT
#undef WAIT
