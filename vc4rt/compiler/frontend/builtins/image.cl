// Images and samplers, as in sections 6.12.14 and 8 of the OpenCL 1.2 specification.
//
// `passes/images.py` has each kernel open its images, and passes pointers to them in their place.
// This code serves every format and sampler, and its loops keep it short. Once those are constants,
// the choices fold away and the loops unroll. Only `fetch` and `put` touch pixels.

typedef struct {
    global uchar *pixels;
    int axes, layered, width, height, depth, row_pitch, slice_pitch;
    int order, type, channel_size, pixel_size;
    uint components;  // two bits for each stored channel: which of red, green, blue and alpha it is
    uint mask, sign_bit;  // of a channel; the second is 0 unless it is stored as a signed integer
    float highest, unit;  // the integer that stands for 1.0, and its reciprocal
} Image;

#define TYPE_BIT(name) (1 << (CLK_##name - CLK_SNORM_INT8))
#define BYTE_TYPES \
    (TYPE_BIT(SNORM_INT8) | TYPE_BIT(UNORM_INT8) | TYPE_BIT(SIGNED_INT8) | TYPE_BIT(UNSIGNED_INT8))
#define WORD_TYPES (TYPE_BIT(SIGNED_INT32) | TYPE_BIT(UNSIGNED_INT32) | TYPE_BIT(FLOAT))
#define SIGNED_TYPES \
    (TYPE_BIT(SNORM_INT8) | TYPE_BIT(SNORM_INT16) | TYPE_BIT(SIGNED_INT8) | \
     TYPE_BIT(SIGNED_INT16) | TYPE_BIT(SIGNED_INT32))
#define ADDRESSING(sampler) ((sampler) & 0xe)

// `axes` counts the dimensions of one layer. The layers of an array are its depth.
void open_image(
    private Image *image, int axes, int layered, global uchar *pixels, int order, int type,
    int width, int height, int depth, int row_pitch, int slice_pitch) {
    _Static_assert(sizeof(Image) == 68, "passes/images.py allocates this much");
    uint type_bit = 1 << (type - CLK_SNORM_INT8);
    int size_log2 = type_bit & BYTE_TYPES ? 0 : type_bit & WORD_TYPES ? 2 : 1;
    uint channels = order == CLK_RG ? 2 : (order == CLK_R) | (order == CLK_A) ? 1 : 4;
    uint mask = UINT_MAX >> (32 - (8 << size_log2));
    bool is_signed = type_bit & SIGNED_TYPES;
    image->axes = axes, image->layered = layered, image->pixels = pixels;
    image->width = width, image->height = axes > 1 ? height : 1;
    image->depth = axes > 2 || layered ? depth : 1;
    image->row_pitch = row_pitch, image->slice_pitch = slice_pitch;
    image->order = order, image->type = type;
    image->channel_size = 1 << size_log2, image->pixel_size = channels << size_log2;
    image->components = order == CLK_BGRA ? 0xc6 : order == CLK_A ? 3 : 0xe4;
    image->mask = mask;
    image->sign_bit = is_signed ? mask ^ mask >> 1 : 0;
    image->highest = (int)(mask >> is_signed);
    // These are rounded up, so that the truncated product with the highest number is exactly 1.
    float byte_unit = is_signed ? 0x1.02040ap-7f : 0x1.010102p-8f;
    image->unit = size_log2 ? is_signed ? 0x1.000202p-15f : 0x1.000102p-16f : byte_unit;
}

int get_image_width(private Image *image) { return image->width; }
int get_image_height(private Image *image) { return image->height; }
int get_image_depth(private Image *image) { return image->depth; }
uint get_image_array_size(private Image *image) { return image->depth; }
int get_image_channel_order(private Image *image) { return image->order; }
int get_image_channel_data_type(private Image *image) { return image->type; }
int2 get_image_dim2(private Image *image) { return (int2)(image->width, image->height); }
int4 get_image_dim4(private Image *image) {
    return (int4)(image->width, image->height, image->depth, 0);
}

// Channels. With `is_float` a value is the bits of a float, and otherwise an integer.

static uint decoded(private Image *image, uint bits, bool is_float) {
    int whole = (bits ^ image->sign_bit) - image->sign_bit;
    if (!is_float) return whole;
    float value = whole * image->unit;
    if (image->sign_bit) value = __vc4_fmax(value, -1.0f);
    if (image->type == CLK_HALF_FLOAT) value = from_half(bits);
    return image->type == CLK_FLOAT ? bits : as_uint(value);
}

static uint encoded(private Image *image, uint value, bool is_float) {
    int highest = image->sign_bit - 1;
    if (!is_float)
        return image->sign_bit ? clamp((int)value, ~highest, highest) : min(value, image->mask);
    if (image->type == CLK_HALF_FLOAT) return to_half_rte(as_float(value));
    uint negative = image->sign_bit ? value & SIGN_BIT : 0;
    float size = up_to(as_float(value ^ negative), 1.0f);
    int whole = __vc4_ftoi(__vc4_fadd(__vc4_fmul(size, image->highest), 0.5f));
    return image->type == CLK_FLOAT ? value : negative ? -whole : whole;
}

// Pixels

static int offset_of(private Image *image, int x, int y, int z) {
    return z * image->slice_pitch + y * image->row_pitch + x * image->pixel_size;
}

// What the format lacks is zero, and so is all of the border.
static uint4 fetch(private Image *image, int sampler, int x, int y, int z, bool is_float) {
    int column = max(min(x, image->width - 1), 0), row = max(min(y, image->height - 1), 0);
    int slice = max(min(z, image->depth - 1), 0);
    bool outside = (column != x) | (row != y) | ((slice != z) & !image->layered);
    uint mask = outside & (ADDRESSING(sampler) == CLK_ADDRESS_CLAMP) ? 0 : image->mask;
    global uchar *pixel = image->pixels + offset_of(image, column, row, slice);
    uint4 colour = 0;
    uint byte = 0, components = image->components;
    do {
        uint word;
        if (image->pixel_size == 1) word = *pixel;
        else if (image->pixel_size == 2) word = *(global ushort *)pixel;
        else word = *(global uint *)(pixel + (byte & ~3));
        uint value = decoded(image, word >> 8 * byte & mask, is_float);
        colour = (uint4)(0, 1, 2, 3) == (components & 3) ? value : colour;
        components >>= 2;
    } while ((byte += image->channel_size) < image->pixel_size);
    return colour;
}

static uint4 with_alpha(private Image *image, uint4 colour, uint one) {
    colour.w = (image->order == CLK_R) | (image->order == CLK_RG) ? one : colour.w;
    return colour;
}

static void put(private Image *image, int4 at, uint4 colour, bool is_float) {
    if (((uint)at.x >= image->width) | ((uint)at.y >= image->height) | ((uint)at.z >= image->depth))
        return;
    global uchar *pixel = image->pixels + offset_of(image, at.x, at.y, at.z);
    uint word = 0, byte = 0, components = image->components;
    do {
        uint2 pair = components & 2 ? colour.hi : colour.lo;
        uint bits = encoded(image, components & 1 ? pair.y : pair.x, is_float);
        if (image->sign_bit) bits &= image->mask;
        word = (byte & 3 ? word : 0) | bits << 8 * byte;
        components >>= 2, byte += image->channel_size;
        if (byte % 4 == 0) *(global uint *)(pixel + byte - 4) = word;
    } while (byte < image->pixel_size);
    if (image->pixel_size == 1) *pixel = word;
    if (image->pixel_size == 2) *(global ushort *)pixel = word;
}

// Coordinates. As four integers they are x, y and z, where z is also an array's layer.

static int4 texel(private Image *image, int at) { return (int4)(at, 0, 0, 0); }
static int4 texel(private Image *image, int4 at) { return at; }
static int4 texel(private Image *image, int2 at) {
    return image->layered ? (int4)(at.x, 0, at.y, 0) : (int4)(at, 0, 0);
}

// Rounded to nearest, so that x / size comes back as x wherever it does on other devices.
static float times_size(float fraction, int size) {
    float top = as_float(as_uint(fraction) & 0xffffe000u);  // few enough bits for an exact product
    float big = top * size, small = (fraction - top) * size;
    float half_ulp = as_float(as_uint(big + small) & (SIGN_BIT | INF_BITS)) * 0x1p-24f;
    return __vc4_fadd(big, small + half_ulp);
}

// Return where a coordinate lies, in texels. A linear filter counts from their centres.
static float position(int sampler, float at, int size) {
    if (sampler & CLK_NORMALIZED_COORDS_TRUE) {
        if (ADDRESSING(sampler) >= CLK_ADDRESS_REPEAT) {
            bool mirrors = ADDRESSING(sampler) == CLK_ADDRESS_MIRRORED_REPEAT;
            float periods = mirrors ? 0.5f * fabs(at) : at, part = periods - floor(periods);
            at = mirrors ? 2.0f * __vc4_fmin(part, 1.0f - part) : part;
        }
        at = sampler & CLK_FILTER_LINEAR ? at * size : times_size(at, size);
    }
    if (sampler & CLK_FILTER_LINEAR) at -= 0.5f;
    return __vc4_fmin(__vc4_fmax(at, -2.0f), 0x1p21f);
}

// Near this sum floats are the integers, and the sum is truncated.
static int texel_below(float at) { return as_int(__vc4_fadd(at, 0x1.8p23f)) - as_int(0x1.8p23f); }

static int wrapped(int sampler, int index, int size) {
    int inside = index < 0 ? size - 1 : index >= size ? 0 : index;
    return ADDRESSING(sampler) == CLK_ADDRESS_REPEAT ? inside : index;
}

static float layer(float at) { return nudged_rte(__vc4_fmin(__vc4_fmax(at, 0.0f), 0x1p21f)); }

static float4 positions(private Image *image, int sampler, float at) {
    return (float4)(position(sampler, at, image->width), 0.0f, 0.0f, 0.0f);
}

static float4 positions(private Image *image, int sampler, float2 at) {
    float4 found = positions(image, sampler, at.x);
    if (image->layered) found.z = layer(at.y);
    else found.y = position(sampler, at.y, image->height);
    return found;
}

static float4 positions(private Image *image, int sampler, float4 at) {
    float4 found = positions(image, sampler, at.x);
    found.y = position(sampler, at.y, image->height);
    found.z = image->layered ? layer(at.z) : position(sampler, at.z, image->depth);
    return found;
}

// Each bit of `corner` steps to the next texel along one axis.
static uint4 fetch_near(private Image *image, int sampler, float4 at, int corner, bool is_float) {
    int x = wrapped(sampler, texel_below(at.x) + (corner & 1), image->width);
    int y = wrapped(sampler, texel_below(at.y) + (corner >> 1 & 1), image->height);
    int z = wrapped(sampler, texel_below(at.z) + (corner >> 2), image->depth);
    z = image->layered ? texel_below(at.z) : image->axes > 2 ? z : 0;
    return fetch(image, sampler, x, image->axes > 1 ? y : 0, z, is_float);
}

static float weight(float at, bool is_next) {
    float part = at - texel_below(at);
    return is_next ? part : 1.0f - part;
}

// One loop serves both filters, so that code for any sampler has a single fetch.
static float4 filtered(private Image *image, int sampler, float4 at) {
    bool linear = sampler & CLK_FILTER_LINEAR;
    float4 sum = 0.0f;
    int corner = 0;
    do {
        float4 values = as_float4(fetch_near(image, sampler, at, corner, true));
        float share = weight(at.x, corner & 1);
        if (image->axes > 1) share *= weight(at.y, corner & 2);
        if (image->axes > 2) share *= weight(at.z, corner & 4);
        sum = linear ? sum + share * values : values;
    } while (++corner < (linear ? 1 << image->axes : 1));
    return sum;
}

// The format says whether integers have a sign, so `read_imagei` and `write_imagei` serve for both.

//: N = scalar 2 4
float4 read_imagef(private Image *image, int sampler, float$N at) {
    float4 colour = filtered(image, sampler, positions(image, sampler, at));
    return as_float4(with_alpha(image, as_uint4(colour), ONE_BITS));
}

int4 read_imagei(private Image *image, int sampler, float$N at) {
    sampler &= ~CLK_FILTER_LINEAR;
    uint4 colour = fetch_near(image, sampler, positions(image, sampler, at), 0, false);
    return as_int4(with_alpha(image, colour, 1));
}

float4 read_imagef(private Image *image, int sampler, int$N at) {
    int4 place = texel(image, at);
    uint4 colour = fetch(image, sampler, place.x, place.y, place.z, true);
    return as_float4(with_alpha(image, colour, ONE_BITS));
}

int4 read_imagei(private Image *image, int sampler, int$N at) {
    int4 place = texel(image, at);
    return as_int4(with_alpha(image, fetch(image, sampler, place.x, place.y, place.z, false), 1));
}

void write_imagef(private Image *image, int$N at, float4 colour) {
    put(image, texel(image, at), as_uint4(colour), true);
}

void write_imagei(private Image *image, int$N at, int4 colour) {
    put(image, texel(image, at), as_uint4(colour), false);
}
