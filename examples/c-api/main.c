/* call_rms_norm [SPEC]: calls `rms_norm` of an installed kernel, such as examples/hello-norm, on
 * the device that it was built for, and checks the numbers. */
#include <khub/khub.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "memory.h"

enum { ROWS = 64, WIDTH = 1000 };
static const double epsilon = 1e-6;
static float input[ROWS][WIDTH], weight[WIDTH], output[ROWS][WIDTH];

static void check(khub_status status) {
    if (status != KHUB_OK) {
        fprintf(stderr, "error: %s\n", khub_last_error());
        exit(status);
    }
}

static int count_wrong_numbers(void) {
    int wrong = 0;
    for (int row = 0; row < ROWS; ++row) {
        double squares = 0;
        for (int at = 0; at < WIDTH; ++at) {
            squares += input[row][at] * input[row][at];
        }
        for (int at = 0; at < WIDTH; ++at) {
            const double expected = input[row][at] / sqrt(squares / WIDTH + epsilon) * weight[at];
            wrong += !(fabs(output[row][at] - expected) < 1e-4);
        }
    }
    return wrong;
}

int main(int argc, char** argv) {
    khub_kernel* kernel = NULL;
    check(khub_kernel_open(argc > 1 ? argv[1] : "hello-norm", NULL, &kernel));
    printf("%s\n", khub_kernel_variant(kernel));
    const khub_operation* operation = NULL;
    for (size_t at = 0; (operation = khub_kernel_operation(kernel, at)) != NULL; ++at) {
        const char* signature = khub_operation_signature(operation, 0);
        printf("  %s\n", signature != NULL ? signature : khub_operation_name(operation));
    }
    check(khub_kernel_find(kernel, "rms_norm", &operation));

    for (int at = 0; at < ROWS * WIDTH; ++at) {
        input[at / WIDTH][at % WIDTH] = sinf((float)at);
        weight[at % WIDTH] = 1 + (float)(at % WIDTH) / WIDTH;
    }
    const khub_device device = {khub_kernel_device_type(kernel), 0};
    const khub_call_options options = {.size = sizeof options, .stream = start_device(device.type)};
    khub_dtype float32;
    check(khub_dtype_parse("float32", &float32));
    const int64_t shape[] = {ROWS, WIDTH};
    const khub_tensor out = {upload(output, sizeof output), device, 2, float32, shape, NULL, 0};
    const khub_tensor x = {upload(input, sizeof input), device, 2, float32, shape, NULL, 0};
    const khub_tensor w = {upload(weight, sizeof weight), device, 1, float32, shape + 1, NULL, 0};
    const khub_value arguments[] = {khub_tensor_value(&out), khub_tensor_value(&x),
                                    khub_tensor_value(&w), khub_float(epsilon)};

    check(khub_call(operation, arguments, 4, &options, NULL));
    download(output, out.data, sizeof output);
    const int wrong = count_wrong_numbers();
    printf("%d of %d numbers are right on %s\n", ROWS * WIDTH - wrong, ROWS * WIDTH,
           khub_device_type_name(device.type));

    if (khub_call(operation, arguments, 3, &options, NULL) != KHUB_OK) {
        printf("a wrong call is refused: %s\n", khub_last_error());
    }
    khub_kernel_close(kernel);
    return wrong != 0;
}
