import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Scanner;
import java.util.StringJoiner;
import mpjbuf.Buffer;
import mpjbuf.NIOBuffer;
import mpjbuf.Type;

/**
 * Writes and reads messages with MPJ Express, answering each line of input with one line.
 *
 * <pre>
 * ORDER CODE write|gather|strGather  ARGUMENTS VALUES      answers the message, in hex
 * ORDER CODE read|scatter|strScatter ARGUMENTS VALUES HEX  answers VALUES after the read
 * </pre>
 *
 * Lists have commas, and VALUES are the elements' bits as integers. ARGUMENTS are an offset and a
 * count; or indexes; or an offset, extents and strides. A message starts with a section of three
 * bytes, so that the section under test follows padding.
 */
public final class MpjbufPeer {
    private static final byte[] PREAMBLE = {1, 2, 3};
    private static final int CAPACITY = 4096;
    private static final Class<?>[] ELEMENTS = {
        byte.class, char.class, short.class, boolean.class,
        int.class, long.class, float.class, double.class,
    };

    public static void main(String[] unused) throws Exception {
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            System.out.println(answer(input.nextLine().split(" ")));
        }
    }

    private static String answer(String[] words) throws Exception {
        int code = Integer.parseInt(words[1]);
        int[] arguments = Arrays.stream(words[3].split(",")).mapToInt(Integer::parseInt).toArray();
        Object array = parse(code, words[4].split(","));
        ByteBuffer memory = ByteBuffer.allocate(CAPACITY);
        Buffer buffer = new Buffer(new NIOBuffer(CAPACITY, memory), 0, CAPACITY);
        buffer.setEncoding(words[0].equals("big") ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN);

        if (words.length == 5) {
            buffer.putSectionHeader(Type.BYTE);
            buffer.write(PREAMBLE, 0, PREAMBLE.length);
            buffer.putSectionHeader(Type.getType(code));
            transfer(buffer, words[2], array, arguments);
            buffer.commit();
            return HexFormat.of().formatHex(memory.array(), 0, buffer.getSize());
        }

        byte[] message = HexFormat.of().parseHex(words[5]);
        System.arraycopy(message, 0, memory.array(), 0, message.length);
        buffer.setSize(message.length);
        buffer.commit();
        byte[] preamble = new byte[PREAMBLE.length];
        expect(buffer.getSectionHeader() == Type.BYTE, "a BYTE section first");
        buffer.read(preamble, 0, preamble.length);
        expect(Arrays.equals(preamble, PREAMBLE), "the bytes 1, 2, 3");
        expect(buffer.getSectionHeader().getCode() == code, "a section of code " + code);
        transfer(buffer, words[2], array, arguments);
        expect(buffer.getRemaining() == 0, "no element left over");
        return format(array);
    }

    /** Each operation has an overload for each type of array, hence the reflection. */
    private static void transfer(Buffer buffer, String operation, Object array, int[] arguments)
            throws Exception {
        Object[] call = switch (operation) {
            case "write", "read" -> new Object[] {array, arguments[0], arguments[1]};
            case "gather", "scatter" -> new Object[] {array, arguments.length, 0, arguments};
            default -> {
                int rank = arguments.length / 2;
                yield new Object[] {array, arguments[0], rank, 1, 1 + rank, arguments};
            }
        };
        Class<?>[] signature = Arrays.stream(call)
                .map(value -> value instanceof Integer ? int.class : value.getClass())
                .toArray(Class<?>[]::new);
        Buffer.class.getMethod(operation, signature).invoke(buffer, call);
    }

    private static Object parse(int code, String[] values) {
        Object array = Array.newInstance(ELEMENTS[code], values.length);
        for (int i = 0; i < values.length; i++) {
            long bits = Long.parseLong(values[i]);
            switch (code) {
                case 0 -> Array.setByte(array, i, (byte) bits);
                case 1 -> Array.setChar(array, i, (char) bits);
                case 2 -> Array.setShort(array, i, (short) bits);
                case 3 -> Array.setBoolean(array, i, bits != 0);
                case 4 -> Array.setInt(array, i, (int) bits);
                case 5 -> Array.setLong(array, i, bits);
                case 6 -> Array.setFloat(array, i, Float.intBitsToFloat((int) bits));
                default -> Array.setDouble(array, i, Double.longBitsToDouble(bits));
            }
        }
        return array;
    }

    private static String format(Object array) {
        StringJoiner values = new StringJoiner(",");
        for (int i = 0; i < Array.getLength(array); i++) {
            long bits;
            if (array instanceof boolean[] flags) {
                bits = flags[i] ? 1 : 0;
            } else if (array instanceof char[] chars) {
                bits = (short) chars[i];
            } else if (array instanceof float[] floats) {
                bits = Float.floatToRawIntBits(floats[i]);
            } else if (array instanceof double[] doubles) {
                bits = Double.doubleToRawLongBits(doubles[i]);
            } else {
                bits = Array.getLong(array, i);
            }
            values.add(Long.toString(bits));
        }
        return values.toString();
    }

    private static void expect(boolean condition, String expected) {
        if (!condition) {
            throw new IllegalStateException("expected " + expected);
        }
    }
}
