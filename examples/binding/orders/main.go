// Command orders knows of its broker and its database only what is under $SERVICE_BINDING_ROOT.
//
// For each POST it publishes the body to the queue orders, consumes it, stores
// it as a row, and answers with the number of rows.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-sql-driver/mysql"
	amqp "github.com/rabbitmq/amqp091-go"
)

func main() {
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		rows, err := order(r.Context(), io.LimitReader(r.Body, 1<<10))
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, rows)
	})
	log.Fatal(http.ListenAndServe(":8080", http.TimeoutHandler(http.DefaultServeMux, 10*time.Second, "timed out")))
}

// binding is a folder with a file for each entry. It is read for each connection, so that new passwords are used.
type binding string

func (b binding) entry(key string) string {
	content, _ := os.ReadFile(filepath.Join(string(b), key))
	return string(content)
}

func bindingOfType(wanted string) (binding, error) {
	folders, _ := filepath.Glob(filepath.Join(os.Getenv("SERVICE_BINDING_ROOT"), "*"))
	for _, folder := range folders {
		if binding(folder).entry("type") == wanted {
			return binding(folder), nil
		}
	}
	return "", fmt.Errorf("there is no binding of the type %s", wanted)
}

func order(ctx context.Context, body io.Reader) (rows int, _ error) {
	item, readErr := io.ReadAll(body)
	broker, brokerErr := bindingOfType("rabbitmq")
	database, databaseErr := bindingOfType("mysql")
	if err := errors.Join(readErr, brokerErr, databaseErr); err != nil {
		return 0, err
	}
	conn, err := amqp.Dial(broker.entry("uri"))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return 0, err
	}
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: item}
	if err := channel.PublishWithContext(ctx, "", "orders", false, false, message); err != nil {
		return 0, err
	}
	if err := channel.Qos(1, 0, false); err != nil {
		return 0, err
	}
	deliveries, err := channel.ConsumeWithContext(ctx, "orders", "", false, false, false, false, nil)
	if err != nil {
		return 0, err
	}
	delivery, arrived := <-deliveries
	if !arrived {
		return 0, errors.New("no message arrived")
	}
	rows, err = store(ctx, database, delivery.Body)
	if err != nil {
		return 0, err
	}
	return rows, delivery.Ack(false)
}

func store(ctx context.Context, b binding, item []byte) (rows int, _ error) {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.DBName = b.entry("username"), b.entry("password"), b.entry("database")
	config.Net, config.Addr = "tcp", net.JoinHostPort(b.entry("host"), b.entry("port"))
	config.TLS = &tls.Config{ServerName: b.entry("host"), RootCAs: x509.NewCertPool()}
	config.TLS.RootCAs.AppendCertsFromPEM([]byte(b.entry("ca.crt")))
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return 0, err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders (id SERIAL PRIMARY KEY, item BLOB)"); err != nil {
		return 0, err
	}
	if _, err := db.ExecContext(ctx, "INSERT INTO orders (item) VALUES (?)", item); err != nil {
		return 0, err
	}
	err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM orders").Scan(&rows)
	return rows, err
}
