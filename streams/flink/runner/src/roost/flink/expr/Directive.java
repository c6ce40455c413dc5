package roost.flink.expr;

import roost.flink.value.Texts;
import roost.flink.value.TimeText;

/** What follows a `%` in a time's format. The letter `.` stands for `.f`. */
record Directive(char flag, int width, int colons, char letter) {
  static final char NO_FLAG = 0;
  static final int NO_WIDTH = -1;

  static final String[] MONTHS = {
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
  };
  static final String[] WEEKDAYS = {
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
  };

  private static final int MAX_WIDTH = 255;
  private static final int MAX_COLONS = 3;

  static Directive read(TimeText format) {
    char flag = "_0-^#".indexOf(format.peek()) >= 0 ? format.next() : NO_FLAG;
    int width = width(format);
    int colons = 0;
    while (colons < MAX_COLONS && format.take(':')) {
      colons++;
    }
    char letter = format.next();
    if (letter == '.') {
      width = width(format);
      TimeText.require(format.take('f'));
    }
    TimeText.require(letter != 'Q' || colons <= 1);
    return new Directive(flag, width, colons, letter);
  }

  int widthOr(int usual) {
    return width == NO_WIDTH ? usual : width;
  }

  private static int width(TimeText format) {
    int width = NO_WIDTH;
    while (Texts.isDigit(format.peek())) {
      width = Math.max(width, 0) * 10 + format.next() - '0';
      TimeText.require(width <= MAX_WIDTH);
    }
    return width;
  }
}
